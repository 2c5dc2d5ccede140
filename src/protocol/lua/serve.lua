-- Grants tickets in the order that the owner has decided, and tells it of new ones. serve.rs builds the call.
--
-- KEYS     the record of one of the lists, which routes the call
-- ARGV     the prefix; how many lists; how many new tickets to report of each; for each list its name,
--          the arrival after which tickets are new, and what holds it back besides these turns: 'held', 'more',
--          'alike' or 'free'; then for each turn a tag and two values:
--          ticket <name> <1 to hold all its lists back>, check <name> -, pops <list> <amount>; 'yielding'
--          is a ticket that a new one of another share may come before
-- Reply    {time in microseconds, {each list's record}, {each list's new tickets}, {each turn's outcome}}
-- Outcome  {'granted'}, {'gone'}, {'behind'}, {'waits'}, or {'short', the places of those of its lists}

local bucket = require('bucket')
local grant = require('ticket.grant')
local keys = require('keys')
local line = require('ticket.line')
local state = require('ticket.state')
local store = require('store')

local OFFER = 20 -- ms that plain pops get to take their turn

local now, micros = require('clock').now()
local prefix, size, page_size = ARGV[1], ARGV[2] + 0, ARGV[3]

---@type table<string, Bucket|false>
local opened = {}
--- The lists that a turn of this call holds back, with its priority and the level that it needs.
---@type table<string, integer[]>
local blocks = {}
--- For each list, the tickets that the owner has yet to hear of.
---@type table<string, Ticket[]>
local unheard = {}
--- A turn has been put off until the owner has, and so are those after it.
local put_off = false

---@param list string
---@return Bucket?
local function open(list)
  if opened[list] == nil then
    local ok, b = pcall(bucket.find, prefix, list, now)
    if not ok and not (type(b) == 'table' and b --[[@as any]].fault) then
      error(b, 0)
    end
    opened[list] = ok and b or false
  end
  return opened[list] or nil
end

---@param ticket Ticket
---@return table<integer, Bucket>
local function open_all(ticket)
  local buckets = {}
  for i, list in ipairs(ticket.lists) do
    buckets[i] = open(list)
  end
  return buckets
end

--- The ticket, unless it is done with the line. One that has stopped asking leaves it, and its grant is undone.
---@param name string
---@return Ticket?
local function in_line(name)
  local ticket = state.load(prefix, name)
  if not ticket then
    for i = 1, size do
      line.leave(prefix, ARGV[3 * i + 1], open(ARGV[3 * i + 1]), name, now)
    end
  elseif ticket.state == 'waiting' or ticket.state == 'granted' then
    if now - ticket.asked < state.PATIENCE then
      return ticket
    end
    grant.finish(prefix, name, ticket, open_all(ticket), nil, now)
    if not ticket.heard then
      redis.call('DEL', state.key(prefix, name), name)
    end
  end
end

--- Whether a ticket that has only just come may have a better claim to the list.
---@param list string
---@param b? Bucket
---@param priority integer
---@param share? string if a new ticket of another share would come first
---@return boolean
local function is_passed(list, b, priority, share)
  for _, new in ipairs(b and b.extras.blocked and unheard[list] or {}) do
    ---@cast b -?
    local urgent = new.priority > priority and (b.extras.priority or 0) > priority
    if urgent or (share and new.priority == priority and new.share ~= share) then
      return true
    end
  end
  return false
end

---@param name string
---@param holds_all boolean
---@param yields boolean
---@return table outcome
local function serve_ticket(name, holds_all, yields)
  local ticket = in_line(name)
  if not ticket or ticket.state == 'granted' then
    return { ticket and 'waits' or 'gone' }
  end
  local buckets, priority = open_all(ticket), ticket.priority
  ---@type (string|integer)[]
  local outcome = { 'short' }
  for i, list in ipairs(ticket.lists) do
    local b, amount = buckets[i], grant.amount(ticket, i)
    if b and amount > grant.most(b, priority) then
      -- An edit has made it impossible. Its worker gets the error when it asks.
      grant.finish(prefix, name, ticket, buckets, nil, now)
      state.wake(name)
      return { 'gone' }
    elseif put_off or blocks[list] then
      return { 'behind' }
    elseif not b or grant.is_short(b, amount, priority, now) then
      outcome[#outcome + 1] = i
    end
  end

  if not outcome[2] then
    for i, list in ipairs(ticket.lists) do
      if is_passed(list, buckets[i], priority, yields and ticket.share or nil) then
        put_off = true
        return { 'behind' }
      end
    end
    grant.give(name, ticket, buckets, ticket.asked + state.PATIENCE - now, now)
    ticket.state = 'granted'
    state.save(prefix, name, ticket, state.LONG)
    state.wake(name)
    return { 'granted' }
  end
  local short = {}
  for at = 2, #outcome do
    short[outcome[at]] = true
  end
  for i, list in ipairs(ticket.lists) do
    if holds_all or short[i] then
      blocks[list] = { priority, buckets[i] and grant.level_needed(buckets[i], grant.amount(ticket, i), priority) or 0 }
    end
  end
  return outcome
end

--- The turn of plain pops: for a moment, the list has tokens that no ticket may take.
---@param list string
---@param amount integer
---@return table outcome
local function serve_pops(list, amount)
  local b = open(list)
  put_off = put_off or is_passed(list, b, 0)
  if not b or put_off or blocks[list] then
    return { b and 'behind' or 'gone' }
  end
  b.extras.offered = nil
  if grant.is_short(b, amount, 0, now) or b.level < amount then
    blocks[list] = { 0, amount }
    return { 'short', 1 }
  end
  bucket.write(b, now, store.BUDGET, amount)
  b.extras.offered = now + OFFER
  return { 'granted' }
end

--- Each as {arrival, name, 1 if it has been granted, priority, share, lists, amounts}.
---@param list string
---@param since string
---@return table[]
local function newcomers(list, since)
  local found, new, key = {}, {}, keys.of(prefix, 'line', list)
  local page = redis.call('ZRANGEBYSCORE', key, '(' .. since, '+inf', 'WITHSCORES', 'LIMIT', '0', page_size)
  for i = 1, #page, 2 do
    local t = state.load(prefix, page[i])
    if t and t.lists then
      local granted, amounts = t.state == 'waiting' and 0 or 1, t.paid and {} or t.amounts
      found[#found + 1] = { page[i + 1] + 0, page[i], granted, t.priority, t.share, t.lists, amounts }
      new[#new + 1] = granted == 0 and t or nil
    else
      found[#found + 1] = { page[i + 1] + 0, page[i], 1, 0, '', { list }, {} }
    end
  end
  unheard[list] = new
  return found
end

local arrivals, outcomes, records = {}, {}, {}
for i = 1, size do
  local b, since = open(ARGV[3 * i + 1]), ARGV[3 * i + 2]
  local none = b and since ~= '0' and (b.extras.arrival or 0) <= since + 0
  arrivals[i] = none and {} or newcomers(ARGV[3 * i + 1], since)
end

for at = 3 * size + 4, #ARGV, 3 do
  local tag, subject, value = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  if tag == 'check' then
    outcomes[#outcomes + 1] = { in_line(subject) and 'waits' or 'gone' }
  else
    outcomes[#outcomes + 1] = tag == 'pops' and serve_pops(subject, value + 0)
      or serve_ticket(subject, value == '1', tag == 'yielding')
  end
end

local budget = store.BUDGET
for i = 1, size do
  local list, others = ARGV[3 * i + 1], ARGV[3 * i + 3]
  local b, block = open(list), blocks[list]
  if b then
    local extras = b.extras
    local offered = extras.offered
    -- A ticket that the owner has yet to hear of keeps the list as it blocked it.
    local is_known = block and not is_passed(list, b, block[1]) or not (block or put_off or arrivals[i][1])
    if is_known and (others == 'free' or (block and others == 'more') or (others == 'alike' and next(blocks))) then
      line.unblock(extras)
    end
    if block then
      line.block(extras, block[1], block[2])
      extras.gather = is_known and block[2] > 0 and block[2] or extras.gather
    end
    extras.touched, extras.offered = nil, extras.blocked and (offered or 0) > now and offered or nil
    if not (block or arrivals[i][1]) or not extras.oldest then
      line.measure(b)
    end
    budget = budget - math.max(bucket.write(b, now, budget), 0)
  end
  records[i], opened[list] = b and b.raw or '', nil
end
-- A ticket that left may have had lists besides those of this call.
for _, b in pairs(opened) do
  if b then
    bucket.save(b, now, 0)
  end
end
return { micros, records, arrivals, outcomes }
