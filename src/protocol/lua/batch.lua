-- The keys of a call on many buckets: n lists, then their n records.
--
-- Redis refuses declared keys in several slots, yet lets a script reach any key of its node. So a
-- batch for a Cluster node declares none, and brings them at the end of ARGV.

local batch = {}

---@param size integer
---@return string[] keys
---@return boolean apart they lie in several slots
---@return (string|false|table)[] records one that could not be read is its error
function batch.open(size)
  if KEYS[1] then
    return KEYS, false, redis.call('MGET', unpack(KEYS, size + 1))
  end
  local try, keys, records = redis.pcall, { unpack(ARGV, #ARGV - 2 * size + 1) }, {}
  for i = 1, size do
    records[i] = try('GET', keys[size + i])
  end
  return keys, true, records
end

--- Calls `step` for each bucket. One's error goes to `failed`, and harms no other.
---@param size integer
---@param step fun(i: integer)
---@param failed fun(i: integer, caught: any)
function batch.each(size, step, failed)
  local last = 0
  local function go_on()
    for i = last + 1, size do
      last = i
      step(i)
    end
  end
  while last < size do
    local ok, caught = pcall(go_on)
    if not ok then
      failed(last, caught)
    end
  end
end

return batch
