-- The store of scripts: a hash that the daemon keeps, so that a script's SHA outlasts edits.
--
-- A script reaches only its own node's keys. So the hash is the first of <root>{1}, <root>{2}, ... that is on
-- this node, which on a single server is {1}. Beside it are a digest, and each limit's latest refusals.

local fault = require('fault')

local hash = {}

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
function hash.next_place(root, after)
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
function hash.find(root)
  local number, key, is_filled = hash.next_place(root, 0)
  for _ = 1, MOST_EMPTY do
    if is_filled or not number then
      break
    end
    number, key, is_filled = hash.next_place(root, number)
  end
  return is_filled and key or nil
end

--- The list of a limit's latest refusals, and the count of those that were dropped from it.
---@param key string the hash
---@param limit string
---@return string list
---@return string dropped
function hash.log_keys(key, limit)
  return key .. ':refused:' .. limit, key .. ':dropped:' .. limit
end

--- It uses only commands that a consumer needs anyway, and gives up at any error.
---@param key string
---@param limit string
---@param subject_key string
---@param now integer
local function log(key, limit, subject_key, now)
  local refusals, list, dropped = require('limit.refusals'), hash.log_keys(key, limit)
  local length = redis.call('RPUSH', list, refusals.entry(subject_key, now))
  if length >= refusals.KEPT * 1.1 then
    redis.call('LTRIM', list, -refusals.KEPT, -1)
    redis.call('SET', dropped, ('%d'):format((redis.call('GET', dropped) or 0) + length - refusals.KEPT))
  end
end

---@param root string
---@return Store
function hash.open(root)
  local key = hash.find(root) or fault.raise('Redis has no limits; if the config has, wait for refilld to store them')
  return {
    parsed = {},
    get = function(field)
      return redis.call('HGET', key, field) or nil
    end,
    log_refusal = function(limit, subject_key, now)
      pcall(log, key, limit, subject_key, now)
    end,
  }
end

return hash
