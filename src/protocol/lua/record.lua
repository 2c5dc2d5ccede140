-- The stored form of a bucket: a head, and then a tail that only Rust writes. record.rs has the layout.

---@class Extras what only some buckets need; a field that would be 0 is left out
---@field paused? integer when an operator's pause ends
---@field backoff? integer when a back-off ends
---@field retired? integer when the bucket was removed
---@field refunded? integer tokens ever refunded
---@field refund_since? integer the oldest take that the latest refunds may belong to
---@field refund_writes? integer the write count at those refunds
---@field spent? integer tokens ever counted by `refilld spend`
---@field sync_total? integer the vendor allows this `total`
---@field sync_until? integer up to this time
---@field touched? integer 1 if the list is known to have been touched since the owner last wrote
---@field waiting? integer tickets in line
---@field arrival? integer when the last of them came, in microseconds
---@field oldest? integer when the first of them came
---@field blocked? integer 1 while a ticket holds this list back
---@field priority? integer that ticket's
---@field gather? integer the level that it needs, which may be above `max`
---@field catches_up? integer 1 from when a ticket gathers on a strict rate until the line is empty
---@field offered? integer until when the list's tokens are for plain pops alone
---@field holding? integer slots in use
---@field leases_end? integer when the last lease runs out
---@field exact_until? integer no lease runs out before this, so until then `holding` is exact
---@field lost_slots? integer slots whose holders Redis lost
---@field lost_until? integer when their leases have run out

---@class Record
---@field stamp string the format and the owner
---@field writes integer
---@field level integer the list's length, plus the tokens held; below 0 for a debt
---@field length integer of the list
---@field peak integer the highest level since the cursor
---@field total integer tokens ever taken
---@field taken_at integer when `total` last rose
---@field ceiling integer the highest `total` that the quotas allow
---@field extras Extras
---@field tail string the definition, the outlook, and what only Rust reads

---@class Outlook what the last commit worked out
---@field cursor integer ticks up to this time are credited
---@field next_tick integer
---@field opens integer when the ceiling next rises
---@field reserved integer how much of the room under it is not for low priorities

local FORMAT = 2
local HEAD, LEVELS = '<c8I4I4I7I6i7Hc0', '<i6i6'
local WHOLE = HEAD .. 'c0'
local SHORTEST_TAIL = 19
local pack, read = struct.pack, struct.unpack

local record = {
  MARK = 'RFD' .. string.char(FORMAT),
  --- The stamp, `writes`, `length`, `total`, `taken_at`, `ceiling`, and the levels. The tail follows.
  HEAD = HEAD,
  --- Added to the write count, it fails every commit that is under way.
  OUT_OF_STEP = 1000,
}

--- The level, the peak and any extras. Redis's work grows with a record's size, so the usual one leaves them out.
---@param level integer
---@param peak integer
---@param length integer
---@param extras? Extras
---@return string
function record.encode_levels(level, peak, length, extras)
  if extras and next(extras) then
    return pack(LEVELS, level, peak) .. cmsgpack.pack(extras)
  end
  return level == length and peak == length and '' or pack(LEVELS, level, peak)
end

---@param levels string not empty
---@return integer level
---@return integer peak
---@return Extras?
function record.decode_levels(levels)
  local level, peak, at = read(LEVELS, levels)
  return level, peak, at <= #levels and cmsgpack.unpack(levels:sub(at)) or nil
end

---@param raw string
---@return Record
local function decode(raw)
  local stamp, writes, length, total, taken_at, ceiling, levels, at = read(HEAD, raw)
  local level, peak, extras = length, length, nil
  if levels ~= '' then
    level, peak, extras = record.decode_levels(levels)
  end
  local tail = raw:sub(at)
  extras = extras or {}
  assert(#tail >= SHORTEST_TAIL and type(extras) == 'table')
  return {
    stamp = stamp, writes = writes, level = level, length = length, peak = peak, total = total,
    taken_at = taken_at, ceiling = ceiling, extras = extras, tail = tail,
  }
end

---@param raw string
---@return Record? record nil if it is corrupt, or of another format
function record.decode(raw)
  if raw:sub(1, 4) == record.MARK then
    local ok, decoded = pcall(decode, raw)
    return ok and decoded or nil
  end
end

---@param r Record
---@return string
function record.encode(r)
  local levels = record.encode_levels(r.level, r.peak, r.length, r.extras)
  return pack(WHOLE, r.stamp, r.writes, r.length, r.total, r.taken_at, r.ceiling, #levels, levels, r.tail)
end

---@param r Record
---@return string
function record.definition(r)
  return (read('<Hc0', r.tail))
end

---@param r Record
---@return Outlook
function record.outlook(r)
  local _, cursor, at = read('<Hc0I6', r.tail)
  local _, to_tick, to_opening, reserved = cmsgpack.unpack_limit(r.tail, 3, at - 1)
  return { cursor = cursor, next_tick = cursor + to_tick, opens = cursor + to_opening, reserved = reserved }
end

--- Says why a record cannot be used.
---@param key string
---@param raw string
---@return string
function record.blame(key, raw)
  local format = raw:sub(1, 3) == 'RFD' and raw:byte(4) or FORMAT
  if format > FORMAT then
    return 'the record ' .. key .. ' has format ' .. format .. ', from a newer refilld; upgrade this one'
  elseif format == 1 then
    return 'the record ' .. key .. ' has format 1; try again once an upgraded daemon has converted it'
  end
  return 'the record ' .. key .. ' is corrupt; delete that key, and the daemon makes it again'
end

return record
