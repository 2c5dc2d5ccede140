-- GCRA, as Redis rate-limit libraries run it. ARGV: microseconds a token, burst.
-- Answers 0 for a grant, or the microseconds to wait.
local time = redis.call('TIME')
local now, gap = time[1] * 1000000 + time[2], tonumber(ARGV[1])
local arrival = math.max(tonumber(redis.call('GET', KEYS[1]) or now), now) + gap
local wait = arrival - gap * ARGV[2] - now
if wait > 0 then
  return math.ceil(wait)
end
redis.call('SET', KEYS[1], arrival, 'PX', math.ceil((arrival - now) / 1000) + 1000)
return 0
