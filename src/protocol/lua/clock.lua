-- Redis's clock, the only one that refilld trusts.

local clock = {}

--- Later than any real time, yet within the 14 digits that Lua prints exactly.
clock.NEVER = 99999999999999

--- How long after its time a tick still counts as on time, in ms.
clock.GRACE = 1000

---@return integer ms since the Unix epoch
---@return integer microseconds since the Unix epoch
function clock.now()
  local time = redis.call('TIME')
  local micros = time[1] * 1000000 + time[2]
  return (micros - micros % 1000) / 1000, micros
end

return clock
