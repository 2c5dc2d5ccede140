-- The holders of a bucket with `concurrent`: a sorted set of tickets, by the end of their leases.

local keys = require('keys')
local record = require('record')
local store = require('store')

local slots = {}

--- Counts the holders afresh. If leases have run out, it drops them and stores the record.
---@param b Bucket
---@param now integer
local function recount(b, now)
  local extras, key = b.extras, keys.of(b.prefix, 'holders', b.list)
  local first, expired = redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2], 0
  if first and first + 0 <= now then
    expired = redis.call('ZREMRANGEBYSCORE', key, '-inf', store.digits(now))
    first = redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  end
  local holding = first and redis.call('ZCARD', key) or 0
  local missing = (extras.holding or 0) - expired - holding
  -- Redis may evict the set, since it expires. Its holders are still at work.
  if missing > 0 and (extras.leases_end or 0) > now then
    extras.lost_slots = (extras.lost_slots or 0) + missing
    extras.lost_until = math.max(extras.lost_until or 0, extras.leases_end)
  end
  extras.holding, extras.leases_end = first and holding, first and extras.leases_end
  extras.exact_until = first and first + 0 or now + b.def.lease
  if expired > 0 then
    -- The caller may store nothing, and these would then seem to be missing.
    b.raw = record.encode(b)
    store.save_one(b.record_key, b.raw)
  end
end

--- The slots in use.
---@param b Bucket
---@param now integer
---@return integer
function slots.in_use(b, now)
  local extras = b.extras
  if (extras.lost_until or 0) <= now then
    extras.lost_slots, extras.lost_until = nil, nil
  end
  if (extras.exact_until or 0) <= now then
    recount(b, now)
  end
  return (extras.holding or 0) + (extras.lost_slots or 0)
end

---@param b Bucket
---@param name string
---@param now integer
---@return boolean
function slots.is_held(b, name, now)
  return (redis.call('ZSCORE', keys.of(b.prefix, 'holders', b.list), name) or 0) + 0 > now
end

--- Takes a slot, or moves the end of its lease.
---@param b Bucket
---@param name string
---@param ends integer
---@param now integer
function slots.hold(b, name, ends, now)
  local extras, key = b.extras, keys.of(b.prefix, 'holders', b.list)
  extras.holding = (extras.holding or 0) + redis.call('ZADD', key, store.digits(ends), name)
  extras.leases_end = math.max(extras.leases_end or 0, ends)
  extras.exact_until = extras.exact_until and math.min(extras.exact_until, ends)
  redis.call('PEXPIRE', key, store.digits(extras.leases_end - now + 1))
end

---@param b Bucket
---@param name string
function slots.free(b, name)
  if b.def.concurrent > 0 or b.extras.holding then
    local holding = (b.extras.holding or 0) - redis.call('ZREM', keys.of(b.prefix, 'holders', b.list), name)
    b.extras.holding, b.extras.leases_end = holding > 0 and holding or nil, holding > 0 and b.extras.leases_end or nil
  end
end

return slots
