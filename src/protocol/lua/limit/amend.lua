-- A subject's counts under other rules than they were stored with, or after the clock has stepped back.
--
-- A rule that is still there keeps its use. A new one starts with the use of those that it replaces.
-- One that goes is kept aside for as long as its use would count, since an edit may be undone.

local rules_of = require('limit.rules')

---@class Kept: Counts
---@field ends integer

---@class Former a stored count
---@field rule Rule
---@field num integer
---@field past string
---@field time integer
---@field uses Use[]
---@field is_kept boolean
---@field is_carried? boolean a new rule has taken its place

local MOST_KEPT = 32

--- Time that the clock stepped back counts as no time.
---@param counts Counts
---@param step integer
---@param formers Former[]
---@param is_kept boolean
local function gather(counts, step, formers, is_kept)
  for i, rule in ipairs(rules_of(counts.rates)) do
    local num, past = counts.num[i] + 0, counts.past[i]
    local time, uses = counts.time - step, rule.kind.uses(rule, num, past, counts.time)
    if step > 0 and rule.cycle then
      num, past = rule.kind.start(rule, uses, time)
    end
    formers[#formers + 1] = { rule = rule, num = num, past = past, time = time, uses = uses, is_kept = is_kept }
  end
end

--- What a former count is worth now, under a rule that may be another.
---@param former Former
---@param rule Rule
---@param now integer
---@return integer num
---@return string past
local function convert(former, rule, now)
  local old, num, past = former.rule, former.num, former.past
  if old.name == rule.name then
    num = num + rule.size - old.size
    past = rule.resets and require('limit.rule.period').latest_reset(rule, past, now) or past
  elseif old.amount and rule.amount and old.window == rule.window then
    -- Nobody knows when the edit came, so the slower of the two paces applies until now.
    local bucket, elapsed = require('limit.rule.bucket'), now - former.time
    local balance = bucket.balance(old, num, past)
    local at_old_pace = math.min((balance + elapsed * old.amount) / old.period, old.size)
    local at_new_pace = math.min(balance / old.period + elapsed * rule.amount / rule.period, rule.size)
    return bucket.with_balance(rule, math.floor(math.min(at_old_pace, at_new_pace) * rule.period))
  else
    num, past = rule.kind.start(rule, former.uses, former.time)
  end
  return rule.kind.advance(rule, num, past, former.time, now)
end

--- The counts that a rule starts from: its own, or else those of the same window that went, or else all that went.
--- A kept count has missed some use, so it stands only beside those.
---@param rule Rule
---@param formers Former[]
---@param present table<string|integer, boolean> by the names and the windows of the new rules
---@return Former[]
local function sources(rule, formers, present)
  local same_window, gone, kept = {}, {}, {}
  for _, former in ipairs(formers) do
    local old = former.rule
    if old.name == rule.name and not former.is_kept then
      return { former }
    elseif old.name == rule.name or (rule.window and old.window == rule.window and not present[old.name]) then
      table.insert(former.is_kept and kept or same_window, former)
      former.is_carried = true
    elseif not (former.is_kept or present[old.name] or present[old.window]) then
      table.insert(gone, former)
    end
  end
  for _, former in ipairs(same_window[1] and same_window or gone) do
    table.insert(kept, former)
  end
  return kept
end

---@param formers Former[]
---@param present table<string|integer, boolean>
---@param now integer
---@return Kept?
local function keep(formers, present, now)
  local kept, words = { num = {}, past = {}, time = now, ends = now }, {}
  for _, former in ipairs(formers) do
    local rule, i = former.rule, #words + 1
    local has_reset = not rule.window and former.past + 0 <= now
    if not (present[rule.name] or former.is_carried or has_reset or i > MOST_KEPT) then
      local num, past = rule.kind.advance(rule, former.num, former.past, former.time, now)
      if num < rule.size then
        words[i], kept.num[i], kept.past[i] = rule.word, num, past
        kept.ends = math.max(kept.ends, rule.kind.ends(rule, num, past, now))
      end
    end
  end
  kept.rates = table.concat(words, ' ')
  return words[1] and kept
end

---@param state Subject it is changed in place
---@param rules Rules
---@param now integer
return function(state, rules, now)
  local step, formers, present = math.max(state.time - now, 0), {}, {}
  gather(state, step, formers, false)
  if state.kept then
    gather(state.kept, step, formers, true)
  end
  for _, rule in ipairs(rules) do
    present[rule.name], present[rule.window or rule.name] = true, true
  end

  local num, past = {}, {}
  for i, rule in ipairs(rules) do
    for _, former in ipairs(sources(rule, formers, present)) do
      local left, its_past = convert(former, rule, now)
      if not num[i] or left < num[i] then
        num[i], past[i] = left, its_past
      end
    end
    if not num[i] then
      num[i], past[i] = rule.kind.start(rule, {}, now)
    end
  end
  state.num, state.past, state.time = num, past, now
  state.kept, state.blocked = keep(formers, present, now), state.blocked and state.blocked - step
end
