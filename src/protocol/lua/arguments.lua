-- Reads the arguments of the commands that consumers call.

local fault = require('fault')

local arguments = { MOST_LISTS = 100 }

--- How many arguments there are, leaving out a last `DETAIL`, and whether that was there.
---@param args string[]
---@return integer count
---@return boolean detail
function arguments.split(args)
  local last = args[#args]
  if last and #last == 6 and last:upper() == 'DETAIL' then
    return #args - 1, true
  end
  return #args, false
end

---@param text string
---@param what string
---@param least integer
---@param most integer
---@return integer
function arguments.integer(text, what, least, most)
  local value = text:find('^[+-]?%d+%.?0*$') and text + 0
  if not value or value < least or value > most then
    fault.raise(("%s must be a whole number from %d to %d, not '%s'"):format(what, least, most, text:sub(1, 40)))
  end
  return value --[[@as integer]]
end

---@param names string[]
function arguments.check_distinct(names)
  for i = 2, #names do
    for j = 1, i - 1 do
      if names[i] == names[j] then
        fault.raise("the key '" .. names[i] .. "' is named twice")
      end
    end
  end
end

local LONGEST_DELAY = 31 * 86400000
local CLOCK_SKEW = 60000

--- A time to wait, in ms. A fraction is rounded up, and a time that has just passed counts as 0.
---@param text string
---@param now integer
---@return integer
function arguments.delay(text, now)
  local value = text:find('^[+-]?[%d.]+[eE]?[+-]?%d*$') and tonumber(text)
  -- Vendors often send the time of a reset, in seconds or in ms, and not the time until it.
  if value and (math.abs(value * 1000 - now) < LONGEST_DELAY or math.abs(value - now) < LONGEST_DELAY) then
    fault.raise("'" .. text:sub(1, 40) .. "' looks like a Unix time; give the milliseconds from now until then")
  elseif not value or value > LONGEST_DELAY or value < -CLOCK_SKEW then
    local message = "a time in milliseconds must be a number from 0 to %d, not '%s'"
    fault.raise(message:format(LONGEST_DELAY, text:sub(1, 40)))
  end
  return math.max(math.ceil(value --[[@as number]]), 0)
end

return arguments
