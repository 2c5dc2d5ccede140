-- Reads the arguments of `acquire`.

local arguments = require('arguments')
local fault = require('fault')
local state = require('ticket.state')

local USAGE = 'give a ticket and 1 to ' .. arguments.MOST_LISTS .. ' lists as keys, then an amount for '
  .. 'each list, then PRIORITY <number> and SHARE <name> if wanted'

---@param keys string[]
---@param args string[]
---@param prefix string
---@param now integer
---@return Ticket
return function(keys, args, prefix, now)
  state.check_name(prefix, keys[1])
  local count = #keys - 1
  if count < 1 or count > arguments.MOST_LISTS or #args < count or (#args - count) % 2 == 1 then
    fault.raise(USAGE)
  end
  -- The nils and the 0 make room in advance, since a table that grows is built again.
  ---@type Ticket
  local ticket = {
    v = state.FORMAT, state = 'waiting', lists = { unpack(keys, 2) }, amounts = { 0 }, priority = 0, share = '',
    came = now, asked = now, paid = nil, heard = nil,
  }
  arguments.check_distinct(ticket.lists)
  for i = 1, count do
    ticket.amounts[i] = arguments.integer(args[i], 'an amount', 0, 1e12)
  end
  for i = count + 1, #args, 2 do
    local word, value = args[i]:upper(), args[i + 1]
    if word == 'PRIORITY' then
      ticket.priority = arguments.integer(value, 'the priority', -1000, 1000)
    elseif word ~= 'SHARE' then
      fault.raise(USAGE)
    elseif #value > 512 then
      fault.raise("a share's name has at most 512 bytes")
    else
      ticket.share = value
    end
  end
  return ticket
end
