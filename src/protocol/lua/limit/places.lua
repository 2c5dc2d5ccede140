-- Tells a daemon where on this node scripts look for the hash of terms; see store/place.lua.
--
-- args   how many places to find
-- Reply  for each, {its number, 1 if the hash is there or else 0, the digest beside it or nil}

local place = require('limit.store.place')

---@param _ string[]
---@param args string[]
---@param root string
---@return table[]
return function(_, args, root)
  local places, after = {}, 0
  for i = 1, args[1] + 0 do
    local number, key, is_filled = place.next(root, after)
    if not number then
      break
    end
    places[i], after = { number, is_filled and 1 or 0, redis.call('MGET', key .. ':digest')[1] }, number
  end
  return places
end
