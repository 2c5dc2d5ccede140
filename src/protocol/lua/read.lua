-- Reads buckets, and takes over those that the caller claims. read.rs builds the call.
--
-- KEYS     see batch.lua
-- ARGV     the prefix; the caller's stamp; how many buckets; 8 bytes for each: the stamp of the owner to
--          take it from, or LOOK, or PEEK to leave out its ledger
-- Reply    {time in microseconds, an answer for each bucket}
-- Answer   {'found', length, record, the record with what was taken since counted, ledger}, where what is
--          missing or unreadable is empty; {'moved'}; {'fault', cause}

local batch = require('batch')
local count = require('level').count
local keys_of = require('keys').of
local record = require('record')
local store = require('store')

local PEEK = 'PEEK    '

local now, micros = require('clock').now()
local prefix, caller, size, wishes = ARGV[1], ARGV[2], ARGV[3] + 0, ARGV[4]
local keys, apart, answers = batch.open(size)
local values = {}

---@param i integer
---@return table answer
local function read(i)
  local list, raw, wish = keys[i], answers[i], wishes:sub(8 * i - 7, 8 * i)
  if type(raw) == 'table' then
    error(raw)
  end
  local length = store.length(list)
  if wish == PEEK then
    return { 'found', length, raw or '', '', '' }
  end
  store.verify(list, length)
  local r = raw and record.decode(raw)
  if not r then
    return { 'found', length, raw or '', '', '' }
  end
  local ledger = r.total + (r.extras.spent or 0) > 0 and redis.call('MGET', keys_of(prefix, 'ledger', list))[1]
  if r.stamp == wish then
    r.stamp, r.writes = caller, r.writes + record.OUT_OF_STEP
    raw = record.encode(r)
    values[#values + 1], values[#values + 2] = keys[size + i], raw
    -- Redis keeps a note of each former watcher until the list is written.
    store.touch(list)
  end
  if length == r.length then
    return { 'found', length, raw, '', ledger or '' }
  end
  r.level, r.peak, r.total, r.taken_at = count(r.level, r.peak, r.total, r.taken_at, r.length, length, now)
  r.length = length
  return { 'found', length, raw, record.encode(r), ledger or '' }
end

batch.each(size, function(i)
  answers[i] = read(i)
end, function(i, caught)
  answers[i] = require('answer')(caught)
end)
store.save(values, apart)
return { micros, answers }
