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
--            the record, if it follows straight on the remembered one,
--            {record, change of level, tokens counted as taken},
--            the same with {..., held, resumes, quota left, added by the errand, rose, outranked},
--            {fault}, 0 for "send what you remember", or 1 for "retired"

local definition = require('definition')
local header = require('header')
local list = require('list')
local ticks = require('ticks')

local RETIRED = 1
local TICKET, TICKET_SIZE = '<HHdd', 20
local PLAIN, MARK = header.LAYOUT .. 'c0', header.MARK

local pack, read, credit = struct.pack, struct.unpack, ticks.credit

local keys, args = KEYS, ARGV
local size, tickets = #keys / 2, args[4]
local now, micros = require('clock').now()
local budget = list.BUDGET

--- The short cut for most visits: a periodic bucket with no extras, as remembered, that only needs topping up.
--- Buckets that share a definition mostly share a cursor and the rest of their record, so those are looked at once.
---@param def Definition
---@return fun(raw: string, length: integer, birth: integer, writes: integer): any, string?, integer?
local function short_cut(def)
  local ending, max = def.text .. '\0', def.max
  local rest_size = 9 + #ending -- after the rank and the heir
  local layout = header.LAYOUT .. ('c%d'):format(rest_size)
  local record_size = def.kind ~= 'cron' and not def.quotas and header.SIZE + rest_size
  local known_rest, known_cursor, due, punctual
  return function(raw, length, remembered_birth, remembered_writes)
    if #raw ~= record_size then
      return
    end
    local mark, birth, writes, cursor, level, total, rest = read(layout, raw)
    if not (mark == MARK and birth == remembered_birth and writes >= remembered_writes and total >= 0) then
      return
    elseif cursor ~= known_cursor or rest ~= known_rest then
      if not (cursor >= 0 and cursor <= now and rest:sub(10) == ending) then
        return
      end
      known_cursor, known_rest, due, punctual = cursor, rest, ticks.since(def, cursor, now, {})
    end
    local taken, growth = level - length, credit(def, due or 0, punctual, length, level) - length
    if taken >= 0 and level <= max and growth <= budget then
      raw = pack(PLAIN, mark, birth, writes + 1, now, length + growth, total + taken, rest)
      return writes == remembered_writes and raw or { raw, growth, taken }, raw, growth
    end
  end
end

---@type Call?
local call

--- A failure here harms no other bucket, since nothing has been written.
---@param i integer
---@param ticket Ticket
---@param raw string|false
---@param length integer
---@return any answer
---@return string? record
---@return integer? growth
---@return string? chore
local function in_full(i, ticket, raw, length)
  call = call or { now = now, rank = args[1] + 0, implausible = args[2] + 0, calendars = cjson.decode(args[3]) }
  local ok, answer, stored, growth, chore = pcall(require('full'), call, ticket, raw, length, budget)
  if not ok then
    return { require('record').blame(keys[size + i], raw or '') }
  end
  return answer, stored, growth, chore
end

-- The reply takes the place of the records, as each is done with.
local reply = redis.call('MGET', unpack(keys, size + 1))
-- Busy lists are empty ones, and one question can settle that for them all.
local all_empty = size > 1 and redis.call('EXISTS', unpack(keys, 1, size)) == 0
local definitions, short_cuts, writes, written, growths, chores = {}, {}, {}, 0, {}, {}
for i = 1, size do
  local terms, errand, birth, wrote = read(TICKET, tickets, i * TICKET_SIZE - TICKET_SIZE + 1)
  local try_short_cut = short_cuts[terms]
  if not try_short_cut then
    definitions[terms] = definition.parse(args[terms])
    try_short_cut = short_cut(definitions[terms])
    short_cuts[terms] = try_short_cut
  end
  ---@type string|false, integer?, string?
  local raw, length, cause = reply[i], 0, nil
  if not all_empty then
    length, cause = list.length(keys[i])
  end

  local answer, stored, growth
  if errand == 0 and raw and length then
    answer, stored, growth = try_short_cut(raw, length, birth, wrote)
  end
  if not answer then
    local verb, argument = args[errand], args[errand + 1]
    if verb == 'retire' then
      require('orders').retire(keys[i], keys[size + i], raw, argument, args[errand + 2], now)
      answer = RETIRED
    elseif not length then
      answer = { cause }
    else
      local def, initial = definitions[terms], args[terms + 1] + 0
      local ticket = { def = def, initial = initial, verb = verb, argument = argument, birth = birth, writes = wrote }
      answer, stored, growth, chores[i] = in_full(i, ticket, raw, length)
    end
  end

  reply[i], growths[i] = answer, growth or 0
  if stored then
    writes[written + 1], writes[written + 2], written = keys[size + i], stored, written + 2
    if growth > 0 then
      budget = budget - growth
    elseif growth < 0 then
      list.drop(keys[i], -growth)
    end
  end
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
