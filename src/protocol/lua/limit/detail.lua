-- What is left of a call's limits, and how long to wait. A shadow limit makes nobody wait.

local detail = {}

--- What a subject with no rule to pass has left.
local UNLIMITED = require('clock').NEVER

---@param state Subject
---@param i integer which of its rules
---@param cost integer
---@param now integer
---@return integer left
---@return integer wait ms until the rule has `cost` left, and any block has ended
function detail.of_rule(state, i, cost, now)
  local rule, num = state.terms.rules[i], state.num[i]
  local wait = num < cost and rule.kind.wait(rule, num, state.past[i], state.time, now, cost) or 0
  if state.blocked then
    return 0, math.max(wait, state.blocked + state.terms.block - now)
  end
  return math.max(num, 0), wait
end

--- After a look, the wait is for one token.
---@param states Subject[]
---@param allowed boolean
---@param cost integer
---@param now integer
---@return integer[] reply {1 or 0, the fewest tokens left, ms until a retry can succeed}
function detail.reply(states, allowed, cost, now)
  local wanted, fewest, longest = cost == 0 and 1 or (allowed and 0 or cost), UNLIMITED, 0
  for _, state in ipairs(states) do
    local is_enforced = not state.terms.shadow
    for i = 1, (is_enforced or not states[2]) and state.terms.rules.enforced or 0 do
      local left, wait = detail.of_rule(state, i, wanted, now)
      fewest, longest = math.min(fewest, left), math.max(longest, is_enforced and wanted > 0 and wait or 0)
    end
  end
  return { allowed and 1 or 0, fewest, longest }
end

return detail
