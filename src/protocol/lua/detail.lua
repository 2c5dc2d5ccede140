-- The long answer to a consumer's command: {allowed, remaining, ms until a retry can succeed}.

local clock = require('clock')
local level_of = require('level')
local record = require('record')

local ASK_AGAIN = 1000 -- ms, where only an operator can bring tokens back
local BEHIND_TICKETS = 50 -- ms, where tickets decide when the list gets tokens

--- When a periodic schedule will have delivered `count` more tokens than it had by `from`.
---@param def Definition
---@param from integer
---@param count integer
---@return integer
local function reach(def, from, count)
  local period, amount = def.period, def.amount
  local start = from - from % period
  if def.kind == 'every' then
    return start + math.ceil(count / amount) * period
  end
  local nth = math.floor(from % period * amount / period) + count
  local at = start + math.floor(nth / amount) * period + math.ceil(nth % amount * period / amount)
  return math.ceil(at / def.step) * def.step
end

--- The earliest that stops and quotas allow `amount`.
---@param b Bucket
---@param outlook Outlook
---@param amount integer
---@param now integer
---@return integer
local function allowed_at(b, outlook, amount, now)
  local extras = b.extras
  local at = math.max(extras.backoff or 0, extras.paused or 0, b.ceiling - b.total < amount and outlook.opens or 0)
  return level_of.room(math.huge, b.total, extras, now) < amount and math.max(at, extras.sync_until) or at
end

--- The earliest that the ticks bring the level to `amount`.
---@param b Bucket
---@param outlook Outlook
---@param amount integer
---@param now integer
---@return integer
local function filled_at(b, outlook, amount, now)
  local def, level = b.def, b.level
  -- Ticks that a full bucket met are gone; any others are still to be credited.
  local from = b.peak < def.max and outlook.cursor or math.max(outlook.cursor, now - def.step)
  if b.extras.backoff and amount > def.tick then
    from, level = math.max(from, b.extras.backoff), def.tick
  end
  if level >= amount then
    return 0
  end
  return (def.kind == 'every' or def.kind == 'rate') and reach(def, from, amount - level) or outlook.next_tick
end

---@param b Bucket
---@param amount integer
---@param now integer
---@return integer ms
local function wait_for(b, amount, now)
  local outlook = record.outlook(b)
  local allowed = allowed_at(b, outlook, amount, now)
  if allowed >= clock.NEVER then
    return ASK_AGAIN
  end
  -- A full bucket gets no commits, so there only the heartbeat can tell that refills have stopped.
  local abandoned = now > math.max(allowed, outlook.next_tick) + clock.GRACE
    and (b.peak < b.def.max or redis.pcall('EXISTS', b.prefix .. ':alive') == 0)
  local least = abandoned and ASK_AGAIN or b.extras.blocked and BEHIND_TICKETS or 1
  return math.max(math.min(math.max(allowed, filled_at(b, outlook, amount, now)), clock.NEVER) - now, least)
end

---@param allowed integer
---@param buckets Bucket[]
---@param now integer
---@param wanted? integer the tokens that a retry needs; by default each bucket's amount
---@return integer[]
return function(allowed, buckets, now, wanted)
  local remaining, wait = clock.NEVER, 0
  for _, b in ipairs(buckets) do
    local amount = wanted or b.amount
    remaining = math.min(remaining, b.length)
    if b.length < amount then
      wait = math.max(wait, wait_for(b, amount, now))
    end
  end
  return { allowed, remaining, wait }
end
