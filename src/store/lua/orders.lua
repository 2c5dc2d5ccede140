-- What an operator, or the removal of a bucket, asks of a visit.

local clock = require('clock')
local list = require('list')
local record = require('record')
local rule = require('rule')

local orders = {}

--- Carries out `add`, `pause` or `resume` on a bucket that is up to date.
---@param bucket Bucket
---@param verb string
---@param amount number tokens to add, or ms to pause for
---@param now integer
---@return integer added
function orders.obey(bucket, verb, amount, now)
  rule.cap(bucket)
  record.defer_taken(bucket)
  local before, extra = bucket.level, record.extra(bucket)
  if verb == 'add' then
    bucket.level = before + amount
  elseif verb == 'pause' then
    extra.paused = math.min(now + amount, clock.NEVER)
  elseif verb == 'resume' then
    extra.paused, extra.backoff = nil, extra.backoff and now
  end
  rule.cap(bucket)
  return bucket.level - before
end

--- Lets a removed bucket's keys expire. The next visit, if one comes, takes that back.
---@param list_key string
---@param record_key string
---@param raw string|false
---@param list_ttl string ms
---@param record_ttl string ms
---@param now integer
function orders.retire(list_key, record_key, raw, list_ttl, record_ttl, now)
  local bucket = {}
  if not (raw and pcall(record.decode, raw, bucket)) then
    return
  end
  record.extra(bucket).retired = now
  redis.call('SET', record_key, record.encode(bucket), 'PX', record_ttl)
  if list.length(list_key) then
    redis.call('PEXPIRE', list_key, list_ttl)
  end
end

return orders
