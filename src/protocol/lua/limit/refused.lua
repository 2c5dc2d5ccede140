-- Reads the refusals that scripts have logged on this node. See refusals.lua for the args and the reply.

local log = require('limit.store.log')
local place = require('limit.store.place')
local refusals = require('limit.refusals')

---@param _ string[]
---@param args string[]
---@param root string
---@return table[]
return function(_, args, root)
  local key = place.find(root)
  return refusals.reply(key and args or {}, function(limit, with_entries)
    local list, dropped = log.keys(key --[[@as string]], limit)
    local length, entries = redis.call('LLEN', list), {}
    for i = 1, with_entries and math.min(length, refusals.KEPT) or 0 do
      entries[i] = redis.call('LINDEX', list, -i)
    end
    return list, length > 0 and length + (redis.call('MGET', dropped)[1] or 0) or 0, entries
  end)
end
