-- Tops one list up, and keeps no state. ARGV: max.
local tokens = {}
for i = 1, ARGV[1] - redis.call('LLEN', KEYS[1]) do
  tokens[i] = '1'
end
return #tokens > 0 and redis.call('LPUSH', KEYS[1], unpack(tokens)) or 0
