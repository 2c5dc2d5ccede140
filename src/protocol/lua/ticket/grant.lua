-- Whether a bucket has what a ticket needs, and giving it or taking it back.

local level = require('level')
local line = require('ticket.line')
local record = require('record')
local settle = require('settle')
local slots = require('ticket.slots')

local PROMPT = 2 -- ms in which a worker that blocks on its ticket hears of its grant

local grant = {}

--- The part of `whole` that a ticket must leave free.
---@param b Bucket
---@param whole integer
---@param priority integer
---@return integer
local function reserve(b, whole, priority)
  return priority < 0 and math.floor(whole * b.def.reserve / 10000) or 0
end

--- The most that a ticket can ever get.
---@param b Bucket
---@param priority integer
---@return number
function grant.most(b, priority)
  local def = b.def
  local gathers = def.strict or def.kind == 'unpaced'
  local most = gathers and math.huge or def.max - reserve(b, def.max, priority)
  for i = 1, #def.quotas do
    local limit = def.quotas[i][1]
    most = math.min(most, limit - reserve(b, limit, priority))
  end
  return most
end

--- The tokens that a ticket is still to be given from its `i`th list.
---@param ticket Ticket
---@param i integer
---@return integer
function grant.amount(ticket, i)
  return ticket.paid and 0 or ticket.amounts[i]
end

--- The level at which the bucket has the tokens. Without a pace, only the quotas count.
---@param b Bucket
---@param amount integer
---@param priority integer
---@return integer
function grant.level_needed(b, amount, priority)
  return (amount == 0 or b.def.kind == 'unpaced') and 0 or amount + reserve(b, b.def.max, priority)
end

---@param b Bucket
---@param amount integer
---@param priority integer
---@param now integer
---@return boolean
function grant.is_short(b, amount, priority, now)
  local extras, concurrent = b.extras, b.def.concurrent
  if level.is_stopped(extras, now) then
    return true
  elseif amount > 0 then
    local offered = (extras.offered or 0) > now and b.length or 0
    local ceiling = priority < 0 and b.def.reserve > 0 and b.ceiling - record.outlook(b).reserved or b.ceiling
    local needed = grant.level_needed(b, amount, priority)
    if level.room(ceiling, b.total, extras, now) - offered < amount or (needed > 0 and b.level - offered < needed) then
      return true
    end
  end
  return concurrent > 0 and slots.in_use(b, now) >= concurrent - reserve(b, concurrent, priority)
end

--- What a grant is worth to a worker that only now hears of it. The quotas count a late one from too
--- early a time. A void one is stopped, or its place in a window may have gone to others.
---@param ticket Ticket
---@param buckets Bucket[]
---@param now integer
---@return 'fresh'|'late'|'void'
function grant.age(ticket, buckets, now)
  local age, delay = 'fresh', now - ticket.paid
  for i, b in ipairs(buckets) do
    if level.is_stopped(b.extras, now) then
      return 'void'
    end
    for _, quota in ipairs(ticket.amounts[i] > 0 and delay > PROMPT and b.def.quotas or {}) do
      local window, margin = tonumber(quota[2]) or 0, quota[3]
      if delay >= window + margin and level.room(b.ceiling, b.total, b.extras, now) < ticket.amounts[i] then
        return 'void'
      end
      age = delay > margin / 2 and 'late' or age
    end
  end
  return age
end

--- Takes the ticket's tokens and slots. The caller stores the ticket and the buckets.
---@param name string
---@param ticket Ticket
---@param buckets Bucket[]
---@param lease? integer in place of each bucket's own
---@param now integer
function grant.give(name, ticket, buckets, lease, now)
  for i = 1, #buckets do
    local b = buckets[i]
    settle(b, -grant.amount(ticket, i), 0, now)
    if b.level < 0 and b.def.kind == 'unpaced' then
      b.level = 0
    end
    if b.def.concurrent > 0 then
      slots.hold(b, name, now + (lease or b.def.lease), now)
    end
  end
  ticket.paid = ticket.paid or now
end

--- Takes a ticket out of the lines and the slots, and settles what it paid against what it used.
---@param prefix string
---@param name string
---@param ticket Ticket
---@param buckets table<integer, Bucket> by the ticket's lists; a removed one is missing
---@param used? integer[]
---@param now integer
function grant.finish(prefix, name, ticket, buckets, used, now)
  for i = 1, #ticket.lists do
    local b = buckets[i]
    if ticket.state ~= 'held' then
      line.leave(prefix, ticket.lists[i], b, name, now)
    end
    if b and ticket.paid then
      slots.free(b, name)
      -- A worker that never heard of its grant has used none of it.
      local spent = not ticket.heard and 0 or used and used[i] or ticket.amounts[i]
      settle(b, ticket.amounts[i] - spent, ticket.paid, now)
    end
  end
end

return grant
