-- A token bucket in JSON that refills when asked, for one rate. ARGV: tokens, seconds.
local time = redis.call('TIME')
local now, size, period = time[1] + time[2] / 1e6, tonumber(ARGV[1]), tonumber(ARGV[2])
local stored = redis.call('GET', KEYS[1])
local bucket = stored and cjson.decode(stored) or { num = size, time = now }
local tokens = math.min(size, bucket.num + (now - bucket.time) * size / period)
if tokens < 1 then
  return 0
end
redis.call('SET', KEYS[1], cjson.encode({ num = tokens - 1, time = now }))
return 1
