-- The only file that writes records and lists.
--
-- A script that fails half-way is not undone, so callers keep this order, which errs towards fewer
-- tokens: trim, save, push.

local fault = require('fault')

local call, try, format, unpack = redis.call, redis.pcall, string.format, unpack
local TOKEN = '1'
local CHUNK = 2000 -- `unpack` fails at 8,000 values

local store = {}

--- The most tokens that one call pushes, so that it never holds Redis for long.
store.BUDGET = 20000

--- Redis 7.0 prints a number in a command as a float, which can take as long as the command.
---@param number integer
---@return string
function store.digits(number)
  return format('%d', number)
end

---@param list string
---@return integer
function store.length(list)
  local length = try('LLEN', list)
  if type(length) == 'number' then
    return length
  elseif length.err:find('WRONGTYPE', 1, true) then
    fault.raise('the key holds a ' .. call('TYPE', list).ok .. ', not tokens; move it, or use another key')
  end
  error(length)
end

--- Looks at both ends, since a full scan could take too long.
---@param list string
---@param length integer
function store.verify(list, length)
  if length > 0 and (call('LINDEX', list, '0') ~= TOKEN or (length > 1 and call('LINDEX', list, '-1') ~= TOKEN)) then
    fault.raise('the list holds other things than tokens; move them, or use another key')
  end
end

---@param list string
---@param count integer
function store.trim(list, count)
  call('LTRIM', list, '0', store.digits(-count - 1))
end

--- Redis checks only a script's first write against `maxmemory`, and never refuses a trim. So a trim
--- of nothing lets the rest of a script that lowers grants run on a full server.
---@param list string
function store.ignore_maxmemory(list)
  call('LTRIM', list, '0', '-1')
end

--- Stores records and ledgers.
---@param values string[] keys and values by turns
---@param apart boolean the keys lie in several Cluster slots
function store.save(values, apart)
  if apart then
    for i = 1, #values, 2 do
      call('MSET', values[i], values[i + 1])
    end
  elseif values[1] then
    call('MSET', unpack(values))
  end
end

---@param key string
---@param value string
---@param ttl? string ms; without it, the key keeps the expiry that it has
function store.save_one(key, value, ttl)
  if ttl then
    call('SET', key, value, 'PX', ttl)
  else
    call('SET', key, value, 'KEEPTTL')
  end
end

local tokens = { TOKEN, TOKEN, TOKEN, TOKEN, TOKEN, TOKEN, TOKEN, TOKEN }

--- Tokens are all alike, and Redis appends to a list faster than it prepends.
---@param list string
---@param count integer at least 1
function store.push(list, count)
  if not tokens[count] then
    for i = #tokens + 1, math.min(count, CHUNK) do
      tokens[i] = TOKEN
    end
    while count > CHUNK do
      call('RPUSH', list, unpack(tokens))
      count = count - CHUNK
    end
  end
  call('RPUSH', list, unpack(tokens, 1, count))
end

--- Gives a function that pushes `counts[i]` tokens to `lists[i]`, which saves a batch a call for each list.
---@param lists string[]
---@param counts table<integer, integer>
---@return fun(i: integer)
function store.pusher(lists, counts)
  return function(i)
    local count = counts[i]
    if tokens[count] then
      call('RPUSH', lists[i], unpack(tokens, 1, count))
    elseif count and count > 0 then
      store.push(lists[i], count)
    end
  end
end

--- Changes nothing, but Redis tells the daemon that watches the list.
---@param list string
function store.touch(list)
  call('RPUSH', list, TOKEN)
  call('LTRIM', list, '0', '-2')
end

return store
