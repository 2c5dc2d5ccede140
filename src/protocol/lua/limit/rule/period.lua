-- A quota of `size` that resets at the times of a calendar. The functions are described in rules.lua.
--
-- Its `past` is the next reset. Lua knows no zones, so the times come from rule/limit/resets.rs, as "first+step,"
-- for each run of evenly spaced resets, in seconds. A run lasts until the next begins.

local period = {}

---@param rule Rule
---@param now integer
---@return integer from the last reset, or 0 if that is before the first run
---@return integer to the next reset
local function around(rule, now)
  local first, step
  for next_first, next_step in (rule.resets() or ''):gmatch('(%d+)%+(%d+)') do
    if next_first * 1000 > now then
      local from = first and now - (now - first * 1000) % (step * 1000)
      return from or 0, from and from + step * 1000 or next_first * 1000
    end
    first, step = next_first, next_step
  end
  local why = "a quota's resets are not known this far ahead; check Redis's clock, and restart refilld"
  return 0, require('fault').raise(why) --[[@as integer]]
end

function period.advance(rule, num, reset, _, now)
  if now >= reset + 0 then
    return rule.size, ('%d'):format(select(2, around(rule, now)))
  end
  return num, reset
end

period.left = period.advance

function period.refund(rule, num, reset, amount)
  return math.min(num + amount, rule.size), reset
end

function period.wait(_, _, reset, _, now)
  return reset - now
end

function period.ends(_, _, reset)
  return reset + 0
end

function period.uses(rule, num)
  return { { age = 0, count = rule.size - num } }
end

function period.start(rule, uses, time)
  local num, from, to = rule.size, around(rule, time)
  for _, use in ipairs(uses) do
    num = num - (time - use.age >= from and use.count or 0)
  end
  return num, ('%d'):format(to)
end

--- The reset to wait for after the clock has stepped back. The one already passed must not come twice,
--- and a clock that was far ahead must not hold the quota until then.
---@param rule Rule
---@param reset string
---@param now integer
---@return string
function period.latest_reset(rule, reset, now)
  local _, upcoming = around(rule, now)
  return reset + 0 <= upcoming and reset or ('%d'):format(math.min(reset + 0, (select(2, around(rule, upcoming)))))
end

return period
