-- Quotas that reset on a calendar, and quotas within a rolling window.
-- A record keeps one ledger for each span, be it a calendar's name or a window in ms.

local calendar = require('calendar')
local clock = require('clock')
local ledger = require('ledger')
local record = require('record')

local SLICES = 60

local quota = {}

--- A slice counts until it has wholly left the window.
---@param entries Ledger
---@param window integer
---@param taken integer
---@param now integer
---@return Ledger
local function count_within(entries, window, taken, now)
  local slice = math.ceil(window / SLICES)
  local expiry = now - now % slice + slice + window
  entries = ledger.prune(entries, now, expiry, expiry)
  if taken > 0 then
    ledger.add(entries, expiry, taken)
  end
  return entries
end

--- Without the calendar a new period has no known end. It gets one at the daemon's next visit.
---@param entries Ledger
---@param times? integer[]
---@param taken integer
---@param now integer
---@return Ledger
local function count_resetting(entries, times, taken, now)
  local reset, reset_after = calendar.upcoming(times, now)
  local ends = entries[#entries - 1]
  if ends and now < ends + clock.GRACE then
    ledger.add(entries, ends, taken)
    taken = 0
  end
  entries = ledger.prune(entries, now, reset_after or clock.NEVER, reset or clock.NEVER)
  if #entries == 0 then
    ledger.add(entries, reset or clock.NEVER, taken)
  end
  return entries
end

---@param bucket Bucket
---@return table<integer|string, Ledger>
local function ledgers_of(bucket)
  local extra = record.extra(bucket)
  extra.quotas = extra.quotas or {}
  return extra.quotas
end

--- Counts tokens in every quota, as of now.
--- A removed quota's ledger stays until it runs out, in case the edit is undone.
---@param bucket Bucket
---@param taken integer
---@param now integer
---@param calendars Calendars
function quota.count(bucket, taken, now, calendars)
  local old, new = ledgers_of(bucket), {}
  for _, terms in ipairs(bucket.def.quotas or {}) do
    local span = terms[2]
    if type(span) == 'number' then
      new[span] = count_within(old[span] or {}, span, taken, now)
    else
      new[span] = count_resetting(old[span] or {}, calendars[span], taken, now)
    end
  end
  for span, entries in pairs(old) do
    local ends = entries[#entries - 1]
    if not new[span] and ends and ends > now and ends < clock.NEVER then
      new[span] = entries
    end
  end
  bucket.extra.quotas = next(new) and new or nil
end

---@param bucket Bucket
---@param terms [integer, integer|string]
---@return integer
function quota.used(bucket, terms)
  return ledger.sum(bucket.extra.quotas[terms[2]])
end

--- What the tightest quota has left.
---@param bucket Bucket
---@return integer
function quota.left(bucket)
  local left = clock.NEVER
  for _, terms in ipairs(bucket.def.quotas) do
    left = math.min(left, terms[1] - quota.used(bucket, terms))
  end
  return math.max(left, 0)
end

--- When every quota will have room for `amount`; 0 if they have now, or if nobody knows.
---@param bucket Bucket
---@param amount integer
---@return integer
function quota.room_at(bucket, amount)
  local at = 0
  for _, terms in ipairs(bucket.def.quotas) do
    local freed = ledger.freed(bucket.extra.quotas[terms[2]], quota.used(bucket, terms) + amount - terms[1])
    at = math.max(at, freed < clock.NEVER and freed or 0)
  end
  return at
end

---@param bucket Bucket
---@param amount integer
function quota.refund(bucket, amount)
  for _, terms in ipairs(bucket.def.quotas) do
    ledger.refund(bucket.extra.quotas[terms[2]], amount)
  end
end

--- A quota whose window, calendar or zone is edited starts with the use of the one that it replaces.
---@param bucket Bucket
---@param def Definition the new one
function quota.carry_over(bucket, def)
  local ledgers, stays = ledgers_of(bucket), {}
  for _, terms in ipairs(def.quotas or {}) do
    stays[terms[2]] = true
  end
  local from, most = nil, 0
  for _, terms in ipairs(bucket.def.quotas or {}) do
    local used = quota.used(bucket, terms)
    if not stays[terms[2]] and used > most then
      from, most = terms[2], used
    end
    stays[terms[2]] = nil
  end
  for span in pairs(from and stays or {}) do
    if type(span) == 'number' and type(from) == 'number' then
      local moved = { unpack(ledgers[from]) }
      for i = 1, #moved, 2 do
        moved[i] = moved[i] - from + span
      end
      ledgers[span] = ledger.join(moved, ledgers[span] or {}, math.max)
    else
      ledgers[span] = { clock.NEVER, math.max(most, ledger.sum(ledgers[span] or {})) }
    end
  end
end

return quota
