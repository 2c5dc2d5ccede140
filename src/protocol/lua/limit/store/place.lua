-- Where a node keeps the hash of terms.
--
-- A script reaches only its own node's keys. So the hash is the first of <root>{1}, <root>{2}, ... that is on
-- this node, which on a single server is {1}.

local place = {}

--- Enough for a node with 100 of a Cluster's slots.
local LAST = 1024
--- Slots that have just moved here can put empty places before the hash.
local MOST_EMPTY = 8

--- The next place on this node.
---@param root string
---@param after integer
---@return integer? number
---@return string key
---@return boolean is_filled
function place.next(root, after)
  for number = after + 1, LAST do
    local key = ('%s{%d}'):format(root, number)
    local exists = redis.pcall('EXISTS', key)
    if type(exists) == 'number' then
      return number, key, exists == 1
    elseif not exists.err:find('non local key', 1, true) then
      error(exists)
    end
  end
  return nil, '', false
end

---@param root string
---@return string? key
function place.find(root)
  local number, key, is_filled = place.next(root, 0)
  for _ = 1, MOST_EMPTY do
    if is_filled or not number then
      break
    end
    number, key, is_filled = place.next(root, number)
  end
  return is_filled and key or nil
end

---@param root string
---@return string key
function place.expect(root)
  local why = 'Redis has no limits; if the config has, wait for refilld to store them'
  return place.find(root) or require('fault').raise(why) --[[@as string]]
end

return place
