-- Brings back what a daemon remembers of a record that Redis lost or rolled back.

local ledger = require('ledger')
local record = require('record')

local recall = {}

--- Each recalled record gets a new birth, so that every other daemon adds what it remembers.
---@param bucket Bucket
---@param now integer
local function rebirth(bucket, now)
  bucket.birth, bucket.heir = math.max(now, bucket.birth + 1), 1
end

--- The record is gone. If the list went with it, its tokens were lost rather than taken.
---@param bucket Bucket
---@param memory string
---@param length integer
---@param now integer
function recall.restore(bucket, memory, length, now)
  record.decode(memory, bucket)
  if length == 0 then
    record.extra(bucket).held = bucket.level
  end
  rebirth(bucket, now)
end

---@param a integer
---@param b integer
---@return integer
local function plus(a, b)
  return a + b
end

--- The record is not the one remembered. Wherever they differ, the stricter wins.
---@param bucket Bucket
---@param memory string
---@param now integer
---@return integer level the most that the bucket may hold, once what was taken is counted
function recall.merge(bucket, memory, now)
  local old = {}
  record.decode(memory, old)
  local extra, old_extra = record.extra(bucket), record.extra(old)
  -- A record that began from nothing after the remembered one has counted other tokens.
  local disjoint = bucket.heir == 0 and bucket.birth > old.cursor
  for span, entries in pairs(old_extra.quotas or {}) do
    extra.quotas = extra.quotas or {}
    extra.quotas[span] = ledger.join(extra.quotas[span] or {}, entries, disjoint and plus or math.max)
  end
  for _, field in ipairs({ 'paused', 'backoff' }) do
    extra[field] = old_extra[field] and math.max(old_extra[field], extra[field] or 0) or extra[field]
  end
  extra.peak = math.max(extra.peak or old.level, old_extra.peak or old.level, old.level)
  bucket.cursor, bucket.total = math.max(bucket.cursor, old.cursor), math.max(bucket.total, old.total)
  if bucket.birth == old.birth then
    rebirth(bucket, now)
  end
  bucket.heir = 1
  return old.level
end

return recall
