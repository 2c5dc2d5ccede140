-- Ends a ticket: frees its slots and settles its tokens, or takes it out of line.
--
-- keys   the ticket
-- args   what was used of each list, or nothing if that is what was asked for
-- Reply  1, or 0 if the ticket is unknown or was released before

local arguments = require('arguments')
local bucket = require('bucket')
local clock = require('clock')
local fault = require('fault')
local grant = require('ticket.grant')
local state = require('ticket.state')
local store = require('store')

local RELEASED = { v = state.FORMAT, state = 'released' }

--- Whether the first in line lacks tokens. A free slot is then of no use before the owner's next commit.
---@param b Bucket
---@return boolean
local function lacks_tokens(b)
  local gather = b.extras.blocked and not b.extras.offered and b.extras.gather
  return gather and (b.level < gather or b.ceiling <= b.total) or false
end

---@param keys string[]
---@param args string[]
---@param prefix string
---@return integer
return function(keys, args, prefix)
  local name, now = keys[1], clock.now()
  state.check_name(prefix, name)
  local ticket = state.load(prefix, name)
  if not ticket then
    bucket.check_slot(name, state.key(prefix, name))
    return 0
  elseif ticket.state == 'released' then
    return 0
  elseif #keys > 1 or (#args > 0 and #args ~= #ticket.lists) then
    local usage = 'give the ticket as the only key, then what was used of each of its %d lists, or nothing'
    fault.raise(usage:format(#ticket.lists))
  end

  local used, buckets, settles = {}, {}, ticket.state ~= 'held'
  for i = 1, #ticket.lists do
    if args[i] then
      used[i] = arguments.integer(args[i], 'what was used', 0, 1e12)
      settles = settles or used[i] ~= ticket.amounts[i]
    end
    buckets[i] = bucket.find(prefix, ticket.lists[i], now)
  end
  store.ignore_maxmemory(ticket.lists[1])
  grant.finish(prefix, name, ticket, buckets, used, now)
  local budget = store.BUDGET
  for i = 1, #ticket.lists do
    local b = buckets[i]
    local frees_slot = b and b.def.concurrent > 0 and not lacks_tokens(b)
    if b and (settles or (frees_slot and not b.extras.waiting)) then
      budget = budget - bucket.save(b, now, budget)
    elseif b then
      bucket.write(b, now, 0)
      if frees_slot then
        bucket.wake_line(b)
      end
    end
  end
  state.save(prefix, name, RELEASED, state.SHORT)
  return 1
end
