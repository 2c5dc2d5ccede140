-- The refusals that scripts log, in keys beside the hash of terms.

local refusals = require('limit.refusals')

local log = {}

--- The list of a limit's latest refusals, and the count of those that were dropped from it.
---@param key string the hash
---@param limit string
---@return string list
---@return string dropped
function log.keys(key, limit)
  return key .. ':refused:' .. limit, key .. ':dropped:' .. limit
end

--- It uses only commands that a consumer needs anyway.
---@param key string the hash
---@param limit string
---@param subject_key string
---@param now integer
function log.add(key, limit, subject_key, now)
  local list, dropped = log.keys(key, limit)
  local length = redis.call('RPUSH', list, refusals.entry(subject_key, now))
  if length >= refusals.KEPT * 1.1 then
    redis.call('LTRIM', list, -refusals.KEPT, -1)
    redis.call('SET', dropped, ('%d'):format((redis.call('GET', dropped) or 0) + length - refusals.KEPT))
  end
end

return log
