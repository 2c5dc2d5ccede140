-- A bucket, opened by a consumer's command. Such a command never makes a record and credits no tick.

local definition = require('definition')
local fault = require('fault')
local keys = require('keys')
local level = require('level')
local record = require('record')
local store = require('store')

local HANDOVER = 5000 -- ms in which a daemon that still serves a removed bucket takes it back
local DEEPEST_DEBT = -1e13

---@class Bucket: Record
---@field prefix string
---@field list string
---@field record_key string
---@field raw string the record as it is stored
---@field def Definition
---@field amount integer what the command says of it

local bucket = {}

---@param list string
---@return integer
local function verified_length(list)
  local length = store.length(list)
  store.verify(list, length)
  return length
end

--- While a slot moves, an undeclared key that is elsewhere just seems to be missing. Redis says
--- otherwise only if it is asked about two keys at once.
---@param declared string
---@param missing string
function bucket.check_slot(declared, missing)
  local reply = redis.pcall('EXISTS', declared, missing)
  if type(reply) == 'table' and fault.is_moved(reply.err) then
    error({ err = 'TRYAGAIN the slot of these keys is moving; try again' })
  end
end

--- Reads a bucket, and counts what was taken from its list.
---@param prefix string
---@param list string
---@param now integer
---@return Bucket? bucket nil if no daemon manages the list
function bucket.find(prefix, list, now)
  local record_key = keys.record(prefix, list)
  local raw = redis.pcall('GET', record_key)
  if not raw or type(raw) == 'table' then
    bucket.check_slot(list, record_key)
    if raw then
      error(raw)
    end
  end
  local ok, length = pcall(verified_length, list)
  if not ok then
    local caught = length --[[@as any]]
    bucket.check_slot(list, record_key)
    error(caught.fault and { fault = "'" .. list .. "': " .. caught.fault } or caught, 0)
  elseif not raw then
    return nil
  end
  local b = record.decode(raw) --[[@as Bucket?]]
  if not b then
    return fault.raise(record.blame(record_key, raw))
  elseif b.extras.retired and now > b.extras.retired + HANDOVER then
    return nil
  end
  b.prefix, b.list, b.record_key, b.raw, b.def = prefix, list, record_key, raw, definition(record.definition(b))
  b.level, b.peak, b.total, b.taken_at = level.count(b.level, b.peak, b.total, b.taken_at, b.length, length, now)
  if length ~= b.length then
    -- The owner's watch would find a length that agrees with the record, and miss the pop.
    b.length, b.extras.touched = length, 1
  end
  return b
end

---@param list string
function bucket.unmanaged(list)
  fault.raise("no refilld daemon manages the list '" .. list .. "'")
end

--- The most that the level may be.
---@param b Bucket
---@return integer
local function cap(b)
  local def, extras = b.def, b.extras
  local most = math.max(def.max, extras.gather or 0, def.strict and extras.catches_up and def.quotas[1][1] or 0)
  return extras.backoff and math.min(most, def.tick) or most
end

--- Stores a changed bucket, and brings its list in line with it.
---@param b Bucket
---@param now integer
---@param budget integer the most tokens to push
---@param length? integer for the list, in place of what the level says
---@return integer growth of the list
---@return boolean more the budget ran out
function bucket.write(b, now, budget, length)
  local extras = b.extras
  -- A large ticket often waits for room in the window. The pace of that time is kept for those behind it.
  local gathers = b.def.strict and (extras.gather or 0) > b.def.max
  extras.catches_up = extras.waiting and (gathers or extras.catches_up) and 1 or nil
  b.level = math.max(math.min(b.level, cap(b)), DEEPEST_DEBT)
  b.peak = b.level > b.peak and b.level or b.peak
  length = length or level.length(b.level, b.ceiling, b.total, b.def.longest, b.length, b.extras, now)
  local wanted = length - b.length
  local growth = wanted < budget and wanted or budget
  b.length = b.length + growth
  if growth < 0 then
    store.trim(b.list, -growth)
  end
  local raw = record.encode(b)
  if raw ~= b.raw then
    store.save_one(b.record_key, raw)
    b.raw = raw
  end
  if growth > 0 then
    store.push(b.list, growth)
  end
  return growth, wanted > growth
end

--- Makes the owner try the tickets that wait, if any do.
---@param b Bucket
function bucket.wake_line(b)
  if b.extras.waiting then
    store.touch(keys.of(b.prefix, 'wake', b.list))
  end
end

--- Stores a changed bucket, and wakes the owner to book it. Once is enough until the owner has written again.
---@param b Bucket
---@param now integer
---@param budget integer
---@return integer pushed
---@return boolean more
function bucket.save(b, now, budget)
  local was_touched = b.extras.touched
  b.extras.touched = 1
  local growth, more = bucket.write(b, now, budget)
  if growth == 0 and not was_touched then
    store.touch(b.list)
  end
  bucket.wake_line(b)
  return growth > 0 and growth or 0, more
end

---@param buckets Bucket[]
---@param now integer
function bucket.save_all(buckets, now)
  local budget = store.BUDGET
  store.ignore_maxmemory(buckets[1].list)
  for _, b in ipairs(buckets) do
    budget = budget - bucket.save(b, now, budget)
  end
end

return bucket
