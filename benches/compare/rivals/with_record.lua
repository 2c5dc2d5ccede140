-- Tops n lists up, and rewrites a record for each, with no rule and no check. It is the least that any design with
-- a record for each bucket costs. ARGV: max, the size of a record, 1 on a Cluster or else 0, n lists, n records.
local call, pack, unpack = redis.call, struct.pack, unpack
local max, apart, size = ARGV[1] + 0, ARGV[3] == '1', (#ARGV - 3) / 2
local tokens, rest, micros = {}, ('-'):rep(ARGV[2] - 8), call('TIME')[2] + 0
for i = 1, max do
  tokens[i] = '1'
end

local records, values = apart and {} or call('MGET', unpack(ARGV, 4 + size)), {}
local all_empty = not apart and call('EXISTS', ARGV[4]) == 0 and call('EXISTS', unpack(ARGV, 4, 3 + size)) == 0
for i = 1, size do
  local list, key, record = ARGV[3 + i], ARGV[3 + size + i], pack('<IIc0', micros, i, rest)
  if apart then
    records[i] = call('GET', key)
    call('MSET', key, record)
  else
    values[2 * i - 1], values[2 * i] = key, record
  end
  local missing = max - (all_empty and 0 or call('LLEN', list))
  if missing > 0 then
    call('RPUSH', list, unpack(tokens, 1, missing))
  end
end
if not apart then
  call('MSET', unpack(values))
end
return #records
