-- How a bucket's level and its list follow from each other. Nothing here touches Redis.

local level = {}

--- Takes in that the list went from `was` tokens to `length`.
---@param current integer the recorded level
---@param peak integer
---@param total integer
---@param taken_at integer
---@param was integer
---@param length integer
---@param now integer
---@return integer level
---@return integer peak
---@return integer total
---@return integer taken_at
function level.count(current, peak, total, taken_at, was, length, now)
  current = current + length - was
  if length < was then
    return current, peak, total + was - length, now
  end
  return current, current > peak and current or peak, total, taken_at
end

--- A back-off lasts until a commit ends it, so that the bucket comes back with one tick.
---@param extras Extras
---@param now integer
---@return boolean
function level.is_stopped(extras, now)
  return (extras.backoff or extras.retired) ~= nil or (extras.paused or 0) > now
end

--- How many more tokens the quotas and the vendor allow.
---@param ceiling integer
---@param total integer
---@param extras Extras
---@param now integer
---@return integer
function level.room(ceiling, total, extras, now)
  if (extras.sync_until or 0) > now and extras.sync_total < ceiling then
    ceiling = extras.sync_total
  end
  return ceiling - total
end

--- How long the list is to be. The rest of the level is held.
---@param current integer the level
---@param ceiling integer
---@param total integer
---@param longest integer
---@param length integer of the list now
---@param extras? Extras
---@param now integer
---@return integer
function level.length(current, ceiling, total, longest, length, extras, now)
  local room = ceiling - total
  if extras then
    room = level.room(ceiling, total, extras, now)
    if level.is_stopped(extras, now) then
      return 0
    elseif extras.blocked and (extras.priority or 0) >= 0 then
      longest = (extras.offered or 0) > now and math.min(length, longest) or 0
    end
  end
  current = current < room and current or room
  return current < 0 and 0 or current < longest and current or longest
end

return level
