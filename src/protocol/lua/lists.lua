-- The arguments of a command on several lists. The whole command is checked before anything is written.

local arguments = require('arguments')
local bucket = require('bucket')
local fault = require('fault')

local MOST = arguments.MOST_LISTS

local lists = {}

--- Opens the lists of a command that has `each` values for every list, and then DETAIL or nothing.
---@param prefix string
---@param keys string[]
---@param args string[]
---@param now integer
---@param what string what the values are
---@param each integer
---@param parse fun(text: string): integer reads a list's first value
---@return Bucket[]
---@return boolean detail
function lists.open(prefix, keys, args, now, what, each, parse)
  local count, detail = arguments.split(args)
  if #keys == 0 or #keys > MOST or count ~= each * #keys then
    fault.raise('give 1 to ' .. MOST .. ' lists as keys, then ' .. what .. ' for each, then DETAIL or nothing')
  end
  arguments.check_distinct(keys)
  local buckets = {}
  for i, list in ipairs(keys) do
    local amount = parse(args[i])
    buckets[i] = bucket.find(prefix, list, now) or bucket.unmanaged(list)
    buckets[i].amount = amount
  end
  return buckets, detail
end

return lists
