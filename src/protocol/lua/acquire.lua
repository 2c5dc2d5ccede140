-- Asks for tokens and slots under a ticket. Asking again never spends twice, and renews its place or lease.
--
-- keys   the ticket, then the lists
-- args   an amount for each list; PRIORITY <p>; SHARE <name>
-- Reply  1 if they are the caller's, 0 if the ticket is in line

local bucket = require('bucket')
local clock = require('clock')
local fault = require('fault')
local grant = require('ticket.grant')
local line = require('ticket.line')
local request = require('ticket.request')
local slots = require('ticket.slots')
local state = require('ticket.state')

local NEW_MEMBER = 30000 -- ms that a daemon gets to find a new member; in the largest set it needs 16 s
local MOST_UNREAD = 128 -- one ticket in so many wakes the owner in any case, so that it never has many to read

--- The ticket as Redis knows it, if it is the one that the call describes.
---@param prefix string
---@param name string
---@param asked Ticket
---@return Ticket?
local function known(prefix, name, asked)
  local ticket = state.load(prefix, name)
  if not ticket then
    return nil
  elseif ticket.state == 'released' then
    fault.raise("the ticket '" .. name .. "' has been released; use a new one")
  end
  for i = 1, math.max(#ticket.lists, #asked.lists) do
    if ticket.lists[i] ~= asked.lists[i] or ticket.amounts[i] ~= asked.amounts[i] then
      fault.raise("the ticket '" .. name .. "' is for other lists or amounts; use a new one")
    end
  end
  ticket.asked = asked.asked
  return ticket
end

---@param prefix string
---@param ticket Ticket
---@param now integer
---@return table<integer, Bucket> buckets
---@return boolean all every list has one
local function open(prefix, ticket, now)
  local lists, buckets, all = ticket.lists, {}, true
  for i = 1, #lists do
    local list = lists[i]
    local b = bucket.find(prefix, list, now)
    local most = b and grant.most(b, ticket.priority)
    if b and grant.amount(ticket, i) > most then
      fault.raise(("'%s' grants at most %d at once, so %d can never be granted"):format(list, most, ticket.amounts[i]))
    elseif not b and (now - ticket.came > NEW_MEMBER or not list:find(':', 1, true)) then
      bucket.unmanaged(list)
    end
    buckets[i], all = b, all and b ~= nil
  end
  return buckets, all
end

---@param name string
---@param buckets Bucket[]
---@param now integer
---@return boolean
local function has_its_slots(name, buckets, now)
  for _, b in ipairs(buckets) do
    if b.def.concurrent > 0 and not slots.is_held(b, name, now) then
      return false
    end
  end
  return true
end

--- Whether nobody is ahead, and all is there. A ticket in line leaves that to the owner unless it is alone.
---@param ticket Ticket
---@param buckets Bucket[]
---@param in_line boolean
---@param now integer
---@return boolean
local function can_pass(ticket, buckets, in_line, now)
  for i = 1, #buckets do
    local b = buckets[i]
    local extras, amount = b.extras, grant.amount(ticket, i)
    local behind = extras.blocked and (extras.priority or 0) >= ticket.priority and (amount > 0 or b.def.concurrent > 0)
    if in_line then
      behind = (extras.waiting or 0) > 1
    end
    if behind or grant.is_short(b, amount, ticket.priority, now) then
      return false
    end
  end
  return true
end

---@param prefix string
---@param name string
---@param ticket Ticket
---@param buckets Bucket[]
---@param stored? Ticket|false the ticket, if it is in line
---@param now integer
local function hold(prefix, name, ticket, buckets, stored, now)
  local spends, lease = not ticket.paid, 0
  grant.give(name, ticket, buckets, nil, now)
  for i = 1, #buckets do
    local b = buckets[i]
    lease = math.max(lease, b.def.lease)
    if stored then
      line.leave(prefix, b.list, b, name, now)
    end
  end
  ticket.state, ticket.heard = 'held', true
  state.save(prefix, name, ticket, lease + state.LONG)
  local write = spends and bucket.save or bucket.write
  for i = 1, #buckets do
    write(buckets[i], now, 0)
  end
end

---@param prefix string
---@param name string
---@param ticket Ticket
---@param buckets table<integer, Bucket>
---@param now integer
---@param micros integer
local function wait(prefix, name, ticket, buckets, now, micros)
  local lapsed = ticket.state ~= 'waiting'
  ticket.state = 'waiting'
  state.save(prefix, name, ticket, ticket.paid and state.LONG or state.SHORT)
  local joined, is_news, can_wait = {}, lapsed, false
  for i, list in ipairs(ticket.lists) do
    local b, amount = buckets[i], grant.amount(ticket, i)
    if b and lapsed then
      slots.free(b, name)
      line.leave(prefix, list, b, name, now)
    end
    if line.join(prefix, list, b, name, micros) and b then
      local extras, needed = b.extras, grant.level_needed(b, amount, ticket.priority)
      if grant.is_short(b, amount, ticket.priority, now) then
        is_news = line.block(extras, ticket.priority, needed) or is_news
        -- If it needs no less than a ticket that is short already, the owner can read it when it serves that one.
        local is_later = needed >= (extras.gather or 0)
        can_wait = can_wait or (is_later and extras.waiting % MOST_UNREAD > 0)
      end
      joined[#joined + 1] = b
    end
  end
  for _, b in ipairs(joined) do
    -- The owner watches a line only once it knows of one, so the first ticket wakes it through the list.
    if is_news or (b.extras.waiting == 1 and not can_wait) then
      bucket.save(b, now, 0)
    else
      bucket.write(b, now, 0)
      if not can_wait then
        bucket.wake_line(b)
      end
    end
  end
end

---@param keys string[]
---@param args string[]
---@param prefix string
---@return integer
return function(keys, args, prefix)
  local name, now, micros = keys[1], clock.now()
  local asked = request(keys, args, prefix, now)
  local stored = known(prefix, name, asked)
  local ticket = stored or asked
  local buckets, all = open(prefix, ticket, now)

  local renews = all and ticket.state ~= 'waiting' and has_its_slots(name, buckets, now)
  if ticket.state == 'granted' and not ticket.heard then
    local age = renews and grant.age(ticket, buckets, now) or 'void'
    if age ~= 'fresh' then
      -- The vendor counts from now, so the tokens are taken afresh.
      grant.finish(prefix, name, ticket, buckets, nil, now)
      ticket.paid, renews = nil, age == 'late'
    end
  end
  if renews or (all and can_pass(ticket, buckets, stored ~= nil and ticket.state == 'waiting', now)) then
    hold(prefix, name, ticket, buckets, ticket.state ~= 'held' and stored, now)
    return 1
  end
  for i, list in ipairs(stored and {} or ticket.lists) do
    if line.size(prefix, list, buckets[i]) >= line.MOST then
      fault.raise(("the line for '%s' is full, with %d tickets"):format(list, line.MOST))
    end
  end
  wait(prefix, name, ticket, buckets, now, micros)
  return 0
end
