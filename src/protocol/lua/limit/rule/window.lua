-- A rolling window: never more than `size` in any `window` ms. The functions are described in rules.lua.
--
-- Use is counted in slices of time, each from its last use. `past` holds all but the newest slice: their sum, then the
-- stamp and count of each, oldest first, as in "7,0:3,10000:4". The rest of `size - num` is the newest slice's.
-- A stamp is a time modulo `cycle`, three windows, which keeps it short; no slice gets that old. Times are rounded
-- down, so use counts for 1 ms more.

local format, match = string.format, string.match

local window = {}

--- Gives back the use of the slices in `past` that have left the window.
---@param rule Rule
---@param num integer
---@param past string
---@param now integer
---@return integer num
---@return string sum of all the slices
---@return integer first where they begin
---@return integer at where those that are still in the window begin
local function expire(rule, num, past, now)
  local sum, first, stamp = match(past, '^(%d+)(),?(%d*)')
  local at = first
  while stamp ~= '' and (now - stamp) % rule.cycle > rule.window do
    local count
    count, at, stamp = match(past, '^,%d+:(%d+)(),?(%d*)', at)
    num = num + count
  end
  return num, sum, first, at
end

function window.left(rule, num, past, time, now)
  return now - time > rule.window and rule.size or expire(rule, num, past, now)
end

function window.advance(rule, before, past, time, now)
  if now - time > rule.window then
    return rule.size, '0'
  end
  local num, sum, first, at = expire(rule, before, past, now)
  local newest = rule.size - before - sum
  if newest > 0 and time < now - now % rule.slice then
    return num, format('%d%s,%d:%d', rule.size - num, past:sub(at), time % rule.cycle, newest)
  end
  return num, at > first and format('%d%s', rule.size - num - newest, past:sub(at)) or past
end

--- It comes off the newest use, which is most likely the request that is being refunded.
function window.refund(rule, num, past, amount)
  num = math.min(num + amount, rule.size)
  local sum, slices = match(past, '^(%d+)(.*)')
  local owed = sum - (rule.size - num)
  while owed > 0 do
    local before, stamp, count = match(slices, '^(.*),(%d+):(%d+)$')
    slices = count - owed > 0 and format('%s,%s:%d', before, stamp, count - owed) or before
    owed = owed - count
  end
  return num, format('%d%s', math.min(sum + 0, rule.size - num), slices)
end

function window.wait(rule, num, past, time, now, cost)
  for stamp, count in past:gmatch(',(%d+):(%d+)') do
    num = num + count
    if num >= cost then
      return rule.window + 1 - (now - stamp) % rule.cycle
    end
  end
  -- A rate of 0 never has enough, and says to ask again after a window.
  return (cost > rule.size and now - 1 or time) + rule.window + 1 - now
end

function window.ends(rule, _, _, now)
  return now - now % rule.slice + rule.slice + rule.window
end

function window.uses(rule, num, past, time)
  local uses = {}
  for stamp, count in past:gmatch(',(%d+):(%d+)') do
    uses[#uses + 1] = { age = (time - stamp) % rule.cycle, count = count + 0 }
  end
  uses[#uses + 1] = { age = 0, count = rule.size - num - match(past, '^%d+') }
  return uses
end

function window.start(rule, uses, time)
  local num, past, last = rule.size, '0', time - rule.window - 1
  for _, use in ipairs(uses) do
    if use.age <= rule.window and use.count > 0 then
      num, past = window.advance(rule, num, past, last, time - use.age)
      num, last = num - use.count, time - use.age
    end
  end
  return window.advance(rule, num, past, last, time)
end

return window
