-- Reads and checks what `allow` is given beyond one key: more keys, and [<cost>] [PLAN <name>] [DETAIL | HEADERS].
-- A cost of 0 only looks, and a negative one is a refund.

local arguments = require('arguments')
local fault = require('fault')

local LARGEST = 1e12
local MOST_KEYS = 16

local options = {}

---@param args string[]
---@return integer cost
---@return string? plan
---@return ('DETAIL'|'HEADERS')? form
function options.parse(args)
  local cost, plan, form, at = 1, nil, nil, 1
  while args[at] do
    local word = args[at]:upper()
    if word == 'PLAN' and args[at + 1] and not plan then
      at = at + 1
      plan = args[at]
    elseif (word == 'DETAIL' or word == 'HEADERS') and not form then
      form = word
    elseif at == 1 and word ~= 'PLAN' then
      cost = arguments.integer(args[1], 'the cost', -LARGEST, LARGEST)
    else
      fault.raise('after the keys give a cost or nothing, PLAN <name> or nothing, and DETAIL, HEADERS or nothing')
    end
    at = at + 1
  end
  return cost, plan, form
end

--- For a call with no key, or several.
---@param keys string[]
---@param context LimitContext
function options.check_keys(keys, context)
  if context.name then
    fault.raise("give one key, '" .. context.stem .. "<subject>'")
  elseif #keys < 1 or #keys > MOST_KEYS then
    fault.raise('give 1 to ' .. MOST_KEYS .. " keys, each '" .. context.root .. "<limit>:<subject>'")
  end
  arguments.check_distinct(keys)
end

---@param terms Terms
---@param cost integer
function options.check_cost(terms, cost)
  for i = 1, terms.shadow and 0 or terms.rules.enforced do
    local size = terms.rules[i].size
    if cost > size and size > 0 then
      fault.raise(('a cost of %d can never be granted: the most at once is %d'):format(cost, size))
    end
  end
end

return options
