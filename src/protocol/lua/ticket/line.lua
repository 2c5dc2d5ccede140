-- The tickets that wait for a list: a sorted set, by arrival. The owner reads it, and decides the order.
-- A granted ticket stays until its worker has heard, so that a new owner can still undo the grant.

local keys = require('keys')
local state = require('ticket.state')
local store = require('store')

local OLDEST_ERROR = 100 -- ms by which a record may overstate the longest wait

local line = { MOST = 100000 }

---@param prefix string
---@param list string
---@param b? Bucket
---@return integer
function line.size(prefix, list, b)
  return b and b.extras.oldest and b.extras.waiting or redis.call('ZCARD', keys.of(prefix, 'line', list))
end

--- Lets pops and new tickets at the list again.
---@param extras Extras
function line.unblock(extras)
  extras.blocked, extras.priority, extras.gather, extras.offered = nil, nil, nil, nil
end

--- Holds the list back from all that are no more urgent.
---@param extras Extras
---@param priority integer
---@param gather integer the level that the ticket needs
---@return boolean changed
function line.block(extras, priority, gather)
  local changed = not extras.blocked or priority > (extras.priority or 0)
  if changed then
    extras.blocked, extras.priority = 1, priority ~= 0 and priority or nil
    extras.gather = gather > (extras.gather or 0) and gather or extras.gather
  end
  return changed
end

--- Notes in the record how long the line is, and since when.
---@param b Bucket
function line.measure(b)
  local key, extras = keys.of(b.prefix, 'line', b.list), b.extras
  local first = redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  if first then
    extras.waiting, extras.oldest = redis.call('ZCARD', key), math.floor(first / 1000)
  else
    extras.waiting, extras.oldest, extras.arrival = nil, nil, nil
    line.unblock(extras)
  end
end

--- Joins the line, or keeps the place that the ticket has.
---@param prefix string
---@param list string
---@param b? Bucket nil for a member that has no record yet
---@param name string
---@param micros integer
---@return boolean joined
function line.join(prefix, list, b, name, micros)
  local key, arrival = keys.of(prefix, 'line', list), math.max(micros, (b and b.extras.arrival or 0) + 1)
  local joined = redis.call('ZADD', key, 'NX', store.digits(arrival), name) == 1
  redis.call('PEXPIRE', key, store.digits(state.SHORT))
  if joined and b then
    local extras = b.extras
    extras.arrival = arrival
    if extras.oldest then
      extras.waiting = (extras.waiting or 0) + 1
    else
      line.measure(b)
    end
  end
  return joined
end

---@param prefix string
---@param list string
---@param b? Bucket
---@param name string
---@param now integer
function line.leave(prefix, list, b, name, now)
  if redis.call('ZREM', keys.of(prefix, 'line', list), name) == 0 or not b then
    return
  end
  local extras = b.extras
  if (extras.waiting or 0) > 1 and now - (extras.oldest or 0) < OLDEST_ERROR then
    extras.waiting = extras.waiting - 1
  else
    line.measure(b)
  end
end

return line
