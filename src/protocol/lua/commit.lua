-- The one script that refills. The owner has worked out ticks and quotas; this applies them to the
-- lists as they are now. commit.rs builds the call.
--
-- KEYS     see batch.lua
-- ARGV     the prefix; the owner's stamp; the first and last ms at which the call may run; how many
--          buckets; their orders, packed; how many options; then four arguments for each option: a
--          bucket's number, a tag, and two values
-- Order    the write count; the ceiling; the end of the record's tail; 1 if a refill follows, or 0 if that of
--          the last order holds
-- Reply    {time in microseconds, an answer for each bucket}, or the time alone if the call is out of date
-- Answer   the new record; {'rose', record} if someone else pushed tokens; {'more', record} if the
--          budget ran out; {'stale'} if the owner or the write count differs; {'moved'}; {'fault', cause}

local batch = require('batch')
local level_of = require('level')
local record = require('record')
local store = require('store')

local call, read, pack = redis.call, struct.unpack, struct.pack
local count, length_for = level_of.count, level_of.length
local HEAD = record.HEAD
local LAYOUT = HEAD .. 'c0c0'
local ORDER, REFILL = '<I4i7Bc0B', '<I4I4I4I4I4I4I6Hc0'
-- In a large batch, a list that has only shrunk has its ends looked at in one commit of so many.
local LARGE_BATCH, VERIFY_EVERY = 32, 16
local STALE = { 'stale' }

local now, micros = require('clock').now()
if now < ARGV[3] + 0 or now > ARGV[4] + 0 then
  return { micros }
end

local owner, size, orders = ARGV[2], ARGV[5] + 0, ARGV[6]
local keys, apart, answers = batch.open(size)
-- Busy lists are empty ones, and one question can settle that for them all.
local all_empty = size > 1 and not apart and call('EXISTS', keys[1]) == 0 and call('EXISTS', unpack(keys, 1, size)) == 0
local verify_every = size < LARGE_BATCH and 1 or VERIFY_EVERY

local changes, ledgers = {}, {}
for at = 8, 7 + 4 * ARGV[7], 4 do
  (ARGV[at + 1] == 'ledger' and ledgers or changes)[ARGV[at] + 0] = at
end

local position, values, stored, pushes, budget = 1, {}, 0, {}, store.BUDGET
local late, on_time, max, longest, tick, carry, next_tick, tail_start

--- Drops what has run out, and gives the most that the level may be.
---@param extras Extras
---@param cap integer
---@return integer
local function expire(extras, cap)
  extras.touched = nil
  if (extras.paused or 0) <= now then
    extras.paused = nil
  end
  if (extras.exact_until or 0) <= now then
    extras.exact_until = nil
  end
  if (extras.sync_until or 0) <= now then
    extras.sync_total, extras.sync_until = nil, nil
  end
  if extras.backoff then
    cap, extras.backoff = math.min(cap, tick), extras.backoff > now and extras.backoff or nil
  end
  return cap
end

--- Stores a record that comes with a change or with ledgers.
---@param i integer
---@param raw string
---@param growth integer
local function save_with_options(i, raw, growth)
  local at, ledger_at = changes[i], ledgers[i]
  local tag, ledger_key = at and ARGV[at + 1], ledger_at and require('keys').of(ARGV[1], 'ledger', keys[i])
  if tag == 'retire' then
    store.save_one(keys[size + i], raw, ARGV[at + 2])
    return store.save_one(ledger_key, ARGV[ledger_at + 2], ARGV[at + 2])
  elseif tag == 'touch' and growth == 0 then
    store.touch(keys[i])
  end
  values[stored + 1], values[stored + 2], stored = keys[size + i], raw, stored + 2
  if ledger_key then
    values[stored + 1], values[stored + 2], stored = ledger_key, ARGV[ledger_at + 2], stored + 2
  end
end

---@param i integer
local function commit(i)
  local expected, ceiling, tail_end, has_refill, after = read(ORDER, orders, position)
  if has_refill == 1 then
    late, on_time, max, longest, tick, carry, next_tick, tail_start, after = read(REFILL, orders, after)
  end
  position = after

  local list, raw, at, is_new = keys[i], answers[i], changes[i], false
  ---@cast raw string|false
  if at then
    local tag = ARGV[at + 1]
    raw = require('change')[tag](raw, ARGV[at + 2], ARGV[at + 3], list, now)
    is_new = tag == 'define' or tag == 'replace'
  end
  local stamp, writes, was, total, taken_at, _, levels
  if raw then
    stamp, writes, was, total, taken_at, _, levels = read(HEAD, raw)
  end
  if stamp ~= owner or writes ~= expected then
    answers[i] = STALE
    return
  end
  local recorded, peak, extras = was, was, nil
  if levels ~= '' then
    recorded, peak, extras = record.decode_levels(levels)
  end
  local length = all_empty and 0 or call('LLEN', list)
  local level
  level, peak, total, taken_at = count(recorded, peak, total, taken_at, was, length, now)

  -- Nobody knows when the missing tokens were taken, so late ticks fill only the room that was surely there.
  local cap = extras and extras.gather and extras.gather > max and extras.gather or max
  local spare, room = cap - peak, ceiling - total
  local raised = level + on_time + (late < spare and late or spare > 0 and spare or 0)
  room = (room > 0 and room or 0) + carry
  raised = raised < room and raised or room
  -- The ceiling may predate a refund, so only a new record or definition lowers the level to it.
  level = (raised > level or is_new) and raised or level
  cap = extras and expire(extras, cap) or cap
  level = level < cap and level or cap
  -- A tick that came while this call was on its way may have come before the tokens were taken.
  peak = now >= next_tick and length < was and level + was - length or level

  local growth = length_for(level, ceiling, total, longest, length, extras, now) - length
  if length > 0 and (growth < 0 or length > was or at or (writes + i) % verify_every == 0) then
    store.verify(list, length)
  end
  local remark = length > was and 'rose' or growth > budget and 'more'
  if growth < 0 then
    store.trim(list, -growth)
  else
    growth = growth < budget and growth or budget
    budget = budget - growth
  end

  length = length + growth
  levels = (extras or level ~= length or peak ~= length) and record.encode_levels(level, peak, length, extras) or ''
  raw = pack(LAYOUT, stamp, writes + 1, length, total, taken_at, ceiling, #levels, levels, tail_start, tail_end)
  if at or ledgers[i] then
    save_with_options(i, raw, growth)
  else
    values[stored + 1], values[stored + 2], stored = keys[size + i], raw, stored + 2
  end
  answers[i], pushes[i] = remark and { remark, raw } or raw, growth
end

---@param i integer
---@param caught any
local function commit_failed(i, caught)
  local raw = answers[i]
  if type(raw) == 'string' and not changes[i] and not record.decode(raw) then
    -- Reading the record again tells the owner what is wrong with it.
    answers[i] = STALE
  else
    local is_list, cause = pcall(store.length, keys[i])
    answers[i] = require('answer')(type(raw) == 'table' and raw or is_list and caught or cause)
  end
end

--- The tokens stay held, or the next commit would count them as taken.
---@param i integer
---@param caught any
local function push_failed(i, caught)
  local r = assert(record.decode(answers[i][2] or answers[i] --[[@as string]]))
  r.length = r.length - pushes[i]
  store.save({ keys[size + i], record.encode(r) }, apart)
  answers[i] = require('answer')(caught)
end

batch.each(size, commit, commit_failed)
store.save(values, apart)
batch.each(size, store.pusher(keys, pushes), push_failed)
return { micros, answers }
