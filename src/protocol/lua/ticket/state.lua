-- What Redis knows of one ticket. The ticket's own key is only the list that wakes its worker.

local fault = require('fault')
local store = require('store')

---@class Ticket
---@field v integer the format
---@field state 'waiting'|'granted'|'held'|'released' a granted ticket is held once its worker has heard
---@field lists string[]
---@field amounts integer[]
---@field priority integer
---@field share string
---@field came integer
---@field asked integer when its worker last asked
---@field paid? integer when its tokens were taken
---@field heard? boolean its worker has been told of the grant

local FORMAT = 1

local state = {
  FORMAT = FORMAT,
  --- A ticket that has not asked for this many ms leaves the line.
  PATIENCE = 10000,
  --- How long a ticket that is not held is remembered, in ms.
  SHORT = 60000,
  --- How long after its lease a held ticket can still be settled, in ms.
  LONG = 900000,
}

--- It keeps the ticket's hash tag, and so its slot.
---@param prefix string
---@param name string
---@return string
function state.key(prefix, name)
  return prefix .. ':state:' .. name:sub(#prefix + #':ticket:' + 1)
end

---@param prefix string
---@param name? string
function state.check_name(prefix, name)
  local stem = prefix .. ':ticket:'
  if not name or #name <= #stem or #name > 600 or name:find(stem, 1, true) ~= 1 then
    fault.raise("the first key must be a ticket: '" .. stem .. "', then up to 512 bytes that no other ticket has")
  end
end

---@param prefix string
---@param name string
---@return Ticket?
function state.load(prefix, name)
  local raw = redis.call('GET', state.key(prefix, name))
  local ticket = raw and cmsgpack.unpack(raw) or nil
  if ticket and ticket.v ~= FORMAT then
    fault.raise("the ticket '" .. name .. "' is from a newer refilld; upgrade this one")
  end
  return ticket
end

---@param prefix string
---@param name string
---@param ticket Ticket|{v: integer, state: string}
---@param ttl integer
function state.save(prefix, name, ticket, ttl)
  redis.call('SET', state.key(prefix, name), cmsgpack.pack(ticket), 'PX', store.digits(ttl))
end

--- Ends its worker's BRPOP.
---@param name string
function state.wake(name)
  redis.call('RPUSH', name, '1')
  redis.call('PEXPIRE', name, store.digits(state.PATIENCE))
end

return state
