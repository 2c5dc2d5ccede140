-- What any refill with a record must do, with no logic at all: read each record and list, and write both.
local size, tokens = #KEYS / 2, { '1', '1', '1', '1', '1' }
local records, writes = redis.call('MGET', unpack(KEYS, size + 1)), {}
for i = 1, size do
  writes[2 * i - 1], writes[2 * i] = KEYS[size + i], records[i] or ARGV[2]
  redis.call('RPUSH', KEYS[i], unpack(tokens, 1, ARGV[1] - redis.call('LLEN', KEYS[i])))
end
redis.call('MSET', unpack(writes))
