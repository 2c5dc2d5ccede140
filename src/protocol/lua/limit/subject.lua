-- The state of one subject of a per-key limit, stored as JSON:
--   {"v":2,"num":[...],"part":[...],"time":ms,"rates":"...","past":[...]}
-- `rates` is the text of the rules that it was counted under, and each array has a value for each; see rules.lua.
-- There can also be `blocked`, when a block began, and after an edit `kept`; see amend.lua.
-- Format 1 has only token buckets, and no `past`.

local fault = require('fault')

---@class Counts
---@field num integer[]
---@field part integer[]
---@field past string[]
---@field time integer
---@field rates string

--- A usual one has eight fields; a ninth would make Lua build the table again at each call.
---@class Subject: Counts
---@field v? integer nil unless it is stored, and under these rules
---@field terms Terms
---@field blocked? integer
---@field kept? Kept
---@field changed? boolean it differs from what is stored by more than the passing of time
---@field refuses? boolean

local FORMAT = 2
local ALL = math.huge
local NO_USES = {}
local format = string.format

local subject = {}

---@param rules Rules
---@param now integer
---@return Counts
local function unused(rules, now)
  local num, part, past = {}, {}, {}
  for i = 1, #rules do
    num[i], part[i], past[i] = rules[i].kind.start(rules[i], NO_USES, now)
  end
  return { num = num, part = part, past = past, time = now }
end

---@param raw string
---@param terms Terms
---@param now integer
---@param needed number
---@return Subject
local function read(raw, terms, now, needed)
  local state, rules = cjson.decode(raw), terms.rules
  if state.v > FORMAT then
    error({ newer = state.v })
  elseif state.rates ~= terms.rates or state.time > now or state.v < FORMAT then
    require('limit.amend')(state, rules, now)
    state.changed, state.v = true, nil
  end
  if state.blocked and state.blocked + (terms.block or 0) <= now then
    state.blocked = nil
  end
  local num, part, past, time = state.num, state.part, state.past, state.time
  -- A refusal that writes nothing needs only the one rule that is short.
  for i = 1, (needed == ALL or terms.block or state.changed) and 0 or rules.enforced do
    if num[i] < needed and rules[i].kind.advance(rules[i], num[i], part[i], past[i], time, now) < needed then
      return state
    end
  end
  for i = 1, #rules do
    local rule = rules[i]
    if num[i] < needed or time < now - now % rule.slice then
      num[i], part[i], past[i] = rule.kind.advance(rule, num[i], part[i], past[i], time, now)
    end
  end
  return state
end

--- Brings the counts as far up to `now` as it takes to tell whether each has `needed` tokens left, and to
--- spend them if so. With math.huge, all are exact.
---@param key string
---@param terms Terms
---@param now integer
---@param needed number
---@return Subject
function subject.load(key, terms, now, needed)
  local raw, ok, state = redis.pcall('GET', key), true, nil
  if not raw then
    state = unused(terms.rules, now)
  elseif type(raw) == 'table' and not raw.err:find('WRONGTYPE', 1, true) then
    error(raw)
  else
    ok, state = pcall(read, raw, terms, now, needed)
  end
  if not ok then
    local caught = type(state) == 'table' and state or {} --[[@as table]]
    local why = caught.newer and 'has format ' .. caught.newer .. ', from a newer refilld; upgrade this one'
    fault.raise(caught.fault or format("the key '%s' %s", key, why or "does not hold a limit's state; delete it"))
  end
  ---@cast state Subject
  state.terms = terms
  return state
end

---@param state Subject
---@param cost integer
function subject.spend(state, cost)
  local rules, num, part = state.terms.rules, state.num, state.part
  for i = 1, #rules do
    num[i], part[i] = rules[i].kind.spend(num[i], part[i], cost)
  end
  state.changed = #rules > 0
end

---@param state Subject
---@param amount integer
function subject.refund(state, amount)
  local num, part, past = state.num, state.part, state.past
  for i, rule in ipairs(state.terms.rules) do
    state.changed = state.changed or num[i] < rule.size
    num[i], part[i], past[i] = rule.kind.refund(rule, num[i], part[i], past[i], amount)
  end
end

---@param count integer
---@param text string the rules, which never have a `%`
---@return string format for `num`, `part`, `time`, `past` and what follows
local function layout_of(count, text)
  local numbers, texts = ('%d,'):rep(count):sub(1, -2), ('"%s",'):rep(count):sub(1, -2)
  return format('{"v":%d,"num":[%s],"part":[%s],"time":%%d,"rates":"%s","past":[%s]%%s', FORMAT, numbers, numbers,
    text, texts)
end

--- It starts with room for two rules.
---@type (integer|string)[]
local values = { 0, 0, 0, 0, 0, 0, 0, 0 }

---@param counts Counts
---@param count integer
---@param layout string
---@param more string any further fields, and the closing brace
---@return string
local function encode(counts, count, layout, more)
  local num, part, past, time_at = counts.num, counts.part, counts.past, 2 * count + 1
  for i = 1, count do
    values[i], values[count + i], values[time_at + i] = num[i], part[i], past[i]
  end
  values[time_at], values[time_at + count + 1] = counts.time, more
  return format(layout, unpack(values, 1, time_at + count + 1))
end

--- Stores the state until there is nothing left to remember.
---@param key string
---@param state Subject
---@param now integer
function subject.save(key, state, now)
  local terms, kept, ends, more = state.terms, state.kept, now, '}'
  local rules, time = terms.rules, state.time
  if state.blocked then
    ends, more = state.blocked + terms.block, format(',"blocked":%d}', state.blocked)
  end
  if kept and kept.ends > now then
    local json = encode(kept, #kept.num, layout_of(#kept.num, kept.rates), format(',"ends":%d}', kept.ends))
    ends, more = math.max(ends, kept.ends), ',"kept":' .. json .. more
  end
  rules.layout, state.time = rules.layout or layout_of(#rules, terms.rates), now
  local json = encode(state, #rules, rules.layout, more)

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
    local rule_ends = rules[i].kind.ends(rules[i], state.num[i], state.part[i], now)
    ends = rule_ends > ends and rule_ends or ends
  end
  redis.call('SET', key, json, 'PX', format('%d', ends - now + 1))
end

return subject
