-- An operator's command on one bucket, after a commit has brought it up to date.
--
-- KEYS   the list, and its record
-- ARGV   the prefix; add, spend, pause or resume; tokens, or ms to pause for
-- Reply  {tokens added, level, when grants resume or 0, 1 if the list is not yet as long as it is to be}

local bucket = require('bucket')
local clock = require('clock')
local store = require('store')

---@return integer[]
local function run()
  local now, verb, amount = clock.now(), ARGV[2], ARGV[3] + 0
  local b = bucket.find(ARGV[1], KEYS[1], now) or bucket.unmanaged(KEYS[1]) --[[@as Bucket]]
  local before, extras = b.level, b.extras
  if verb == 'add' then
    b.level = math.max(before, math.min(before + amount, math.max(b.ceiling - b.total, 0)))
  elseif verb == 'spend' then
    extras.spent, b.ceiling, b.taken_at = (extras.spent or 0) + amount, b.ceiling - amount, now
    -- A commit that is on its way has the old ceiling, and must fail.
    b.writes = b.writes + require('record').OUT_OF_STEP
  elseif verb == 'pause' then
    extras.paused = math.min(now + amount, clock.NEVER)
  else
    extras.paused, extras.backoff = nil, nil
  end
  store.ignore_maxmemory(b.list)
  local _, more = bucket.save(b, now, store.BUDGET)
  local resumes = math.max(extras.backoff or 0, (extras.paused or 0) > now and extras.paused or 0)
  local allowed = math.min(b.level, math.max(b.ceiling - b.total, 0))
  return { math.max(b.level - before, 0), allowed, resumes, more and 1 or 0 }
end

return require('fault').guard(run)
