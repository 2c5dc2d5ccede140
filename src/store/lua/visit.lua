-- Visits a batch of buckets. Safe to repeat, unless an errand adds tokens.
--
-- KEYS     n lists, then their n records
-- ARGV[1]  the caller's rank: a definition from a later rank stays in force
-- ARGV[2]  the rank above which a recorded one can only come of a clock step
-- ARGV[3]  calendars, in JSON
-- ARGV[4]  for each bucket, packed: where in ARGV its definition and initial tokens are, where its
--          errand is (0 for none), and the birth and writes that the caller remembers (0 for none)
-- errands  recall <record> | add <n> | pause <ms> | resume | retire <list ms> <record ms>
--
-- Reply    one answer a bucket, then the time in microseconds. An answer is
--            the record,
--            {record, held, resumes, quota left, added by the errand, rose, outranked},
--            {fault}, 0 for "send what you remember", or 1 for "retired"

local clock = require('clock')
local definition = require('definition')
local list = require('list')
local record = require('record')
local rule = require('rule')

local FORGOTTEN, RETIRED = 0, 1
local TICKET, TICKET_SIZE = '<HHdd', 20

local read_ticket, length_of, decode, encode = struct.unpack, list.length, record.decode, record.encode
local count, credit, cap, shelve = rule.count, rule.credit, rule.cap, rule.shelve

local keys, args = KEYS, ARGV
local size, tickets = #keys / 2, args[4]
local rank, implausible = args[1] + 0, args[2] + 0
local calendars = cjson.decode(args[3])
local now, micros = clock.now()
local budget = list.BUDGET
local definitions, bucket = {}, {}

--- Reads the record into `bucket`, making or mending it as the errand allows.
---@param raw string|false
---@param def Definition
---@param length integer
---@param memory? string
---@return integer? ceiling the most that the level may be
local function open(raw, def, length, memory)
  if raw then
    decode(raw, bucket, def)
    return memory and require('recall').merge(bucket, memory, now)
  elseif memory then
    require('recall').restore(bucket, memory, length, now)
  else
    rule.create(bucket, def, length, now)
  end
end

--- The long form of an answer, for a bucket with more to tell than its record's header.
---@param raw string
---@param added? integer
---@param rose boolean
---@param outranked boolean
---@return table
local function annotated(raw, added, rose, outranked)
  local extra = record.extra(bucket)
  local left = bucket.def.quotas and require('quota').left(bucket) or -1
  local resumes = rule.resumes(bucket, now) or 0
  return { raw, extra.held or 0, resumes, left, added or 0, rose and 1 or 0, outranked and 1 or 0 }
end

--- Works out one bucket's visit. It only reads, so a failure here harms nothing.
---@param i integer
---@param raw string|false
---@return any answer
---@return string? record to store
---@return integer? growth of the list
---@return string? chore for after the record is stored
local function decide(i, raw)
  local terms, errand, birth, writes = read_ticket(TICKET, tickets, (i - 1) * TICKET_SIZE + 1)
  local verb = errand > 0 and args[errand]
  if verb == 'retire' then
    return RETIRED, nil, errand
  end
  local def = definitions[terms]
  if not def then
    def = definition.parse(args[terms])
    definitions[terms] = def
  end

  local length = length_of(keys[i])
  local memory = verb == 'recall' and args[errand + 1] or nil
  local ceiling = open(raw, def, length, memory)
  if birth > 0 and not memory and (not raw or bucket.birth ~= birth or bucket.writes < writes) then
    return FORGOTTEN
  end

  local rose = count(bucket, length, now, calendars)
  local before = bucket.level
  if ceiling and before > ceiling then
    bucket.level = ceiling
  elseif not raw and not memory and length == 0 then
    bucket.level = args[terms + 1] + 0
  end
  local settled = credit(bucket, now, calendars)

  local prevails = rank >= bucket.rank or bucket.rank > implausible
  if prevails then
    bucket.rank = rank
    if bucket.def.text ~= def.text then
      rule.redefine(bucket, def, now, calendars)
      settled = true
    end
  end
  local outranked = not prevails and bucket.def.text ~= def.text
  if settled and bucket.def.kind == 'cron' then
    record.extra(bucket).next = require('calendar').upcoming(calendars[bucket.def.period], now)
  end

  local added, chore
  if verb and not memory then
    added, chore = require('orders').obey(bucket, verb, args[errand + 1] + 0, now), 'ring'
  end
  cap(bucket)
  local growth = shelve(bucket, length + budget, now, settled) - length
  if growth > 0 then
    budget = budget - growth
  end

  local extra = bucket.extra
  if extra and extra.retired then
    extra.retired, chore = nil, 'persist'
  end
  if extra and extra.untold and not added then
    bucket.taken, extra.untold = bucket.taken + extra.untold, nil
  end
  raw = encode(bucket, bucket.level - before)
  return (extra or rose or outranked) and annotated(raw, added, rose, outranked) or raw, raw, growth, chore
end

-- The reply takes the place of the records, as each is done with.
local reply = redis.call('MGET', unpack(keys, size + 1))
local writes, written, growths, chores = {}, 0, {}, {}
for i = 1, size do
  local stored = reply[i]
  local ok, answer, raw, growth, chore = pcall(decide, i, stored)
  if not ok then
    answer = { record.blame(answer, keys[size + i], stored) }
  elseif raw then
    writes[written + 1], writes[written + 2], written = keys[size + i], raw, written + 2
    if chore then
      chores[i] = chore
    end
    if growth < 0 then
      list.drop(keys[i], -growth)
    end
  elseif answer == RETIRED then
    require('orders').retire(keys[i], keys[size + i], stored, args[growth + 1], args[growth + 2], now)
  end
  reply[i], growths[i] = answer, raw and growth or 0
end

-- Records before tokens: a script that fails half-way is not undone, and must err towards fewer.
if written > 0 then
  redis.call('MSET', unpack(writes))
end
local push = list.push
for i = 1, size do
  if growths[i] > 0 then
    push(keys[i], growths[i])
  end
end
for i, chore in pairs(chores) do
  if chore == 'persist' then
    redis.call('PERSIST', keys[i])
  else
    list.ring(keys[i])
  end
end

reply[size + 1] = micros
return reply
