-- The state of one subject of a per-key limit, stored as JSON:
--   {"v":3,"num":[...],"time":ms,"rates":"...","past":[...]}
-- `rates` is the text of the rules that it was counted under, and each array has a value for each; see rules.lua.
-- There can also be `blocked`, when a block began, and after an edit `kept`; see amend.lua.

---@class Counts
---@field num integer[]
---@field past string[]
---@field time integer
---@field rates string

--- A usual one has up to eight fields; a ninth would make Lua build the table again at each call.
---@class Subject: Counts
---@field v? integer nil unless it is stored, and under these rules
---@field terms Terms
---@field blocked? integer
---@field kept? Kept
---@field changed? boolean it differs from what is stored by more than the passing of time
---@field refuses? boolean

local FORMAT, START = 3, '{"v":3,"num":['
local NO_USES = {}
local try, decode, format = redis.pcall, cjson.decode, string.format

local subject = {}

---@param raw string|false
---@param terms Terms
---@param now integer
---@param cost integer
---@param is_exact boolean
---@return Subject
local function read(raw, terms, now, cost, is_exact)
  local state, rules = raw and decode(raw) or { num = {}, past = {}, time = now }, terms.rules
  if not raw then
    for i = 1, #rules do
      state.num[i], state.past[i] = rules[i].kind.start(rules[i], NO_USES, now)
    end
  elseif state.v > FORMAT then
    error({ newer = state.v })
  elseif state.v < FORMAT then
    require('limit.older')(state)
  end
  if raw and (state.rates ~= terms.rates or state.time > now) then
    require('limit.amend')(state, rules, now)
    state.changed, state.v = true, nil
  elseif #state.past ~= #rules then
    error('damaged')
  end
  state.terms = terms

  -- Nothing refuses a look or a refund.
  local num, past, time, enforced = state.num, state.past, state.time, cost > 0 and rules.enforced or 0
  if state.blocked then
    state.blocked = state.blocked + (terms.block or 0) > now and state.blocked or nil
    state.refuses = state.blocked and enforced > 0
  end
  for i = 1, enforced do
    -- A refusal that writes nothing needs only the one rule that is short.
    if num[i] < cost and not (is_exact or terms.block or state.changed) then
      if rules[i].kind.left(rules[i], num[i], past[i], time, now) < cost then
        state.refuses = true
        return state
      end
    end
  end
  for i = 1, #rules do
    local rule = rules[i]
    if time < now - now % rule.slice or num[i] < cost or is_exact then
      num[i], past[i] = rule.kind.advance(rule, num[i], past[i], time, now)
      if num[i] < cost and i <= enforced then
        state.refuses = true
      end
    end
  end
  return state
end

--- Sets `refuses`. The counts are brought only as far up to `now` as that, or spending `cost`, needs.
---@param key string
---@param terms Terms
---@param now integer
---@param cost integer
---@param is_exact boolean bring them all the way
---@return Subject
function subject.load(key, terms, now, cost, is_exact)
  local raw = try('GET', key)
  local ok, state = pcall(read, raw, terms, now, cost, is_exact)
  if not ok then
    require('limit.unreadable')(key, raw, state)
  end
  return state
end

---@param count integer
---@param text string the rules, which never have a `%`
---@param more string any further fields
---@return string format for `num`, `time` and `past`
local function layout_of(count, text, more)
  local numbers, texts = (',%d'):rep(count):sub(2), (',"%s"'):rep(count):sub(2)
  return START .. numbers .. '],"time":%d,"rates":"' .. text .. '","past":[' .. texts .. ']' .. more .. '}'
end

--- It starts with room for two rules.
---@type (integer|string)[]
local values = { 0, 0, 0, 0, 0 }

---@param counts Counts
---@param layout string
---@return string
local function encode(counts, layout)
  local num, past = counts.num, counts.past
  local time_at = #num + 1
  for i = 1, #num do
    values[i], values[time_at + i] = num[i], past[i]
  end
  values[time_at] = counts.time
  return format(layout, unpack(values, 1, time_at + #num))
end

--- Stores the state until there is nothing left to remember.
---@param key string
---@param state Subject
---@param now integer
function subject.save(key, state, now)
  local terms, kept, ends, more = state.terms, state.kept, now, ''
  local rules, time = terms.rules, state.time
  if state.blocked then
    ends, more = state.blocked + terms.block, format(',"blocked":%d', state.blocked)
  end
  if kept and kept.ends > now then
    local layout = layout_of(#kept.num, kept.rates, format(',"ends":%d', kept.ends))
    ends, more = math.max(ends, kept.ends), more .. ',"kept":' .. encode(kept, layout)
  end
  rules.layout, state.time = rules.layout or layout_of(#rules, terms.rates, ''), now
  local json = encode(state, more == '' and rules.layout or layout_of(#rules, terms.rates, more))

  -- Setting an expiry is a tenth of a call's cost, and most calls leave it as it is.
  local is_as_before = state.v and not state.blocked
  for i = 1, #rules.lasting do
    local rule = rules.lasting[i]
    is_as_before = is_as_before and not rule.amount and time >= now - now % rule.slice
  end
  if is_as_before then
    redis.call('SET', key, json, 'KEEPTTL')
    return
  end
  for i = 1, #rules do
    local rule_ends = rules[i].kind.ends(rules[i], state.num[i], state.past[i], now)
    ends = rule_ends > ends and rule_ends or ends
  end
  redis.call('SET', key, json, 'PX', format('%d', ends - now + 1))
end

return subject
