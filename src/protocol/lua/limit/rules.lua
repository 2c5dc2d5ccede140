-- Reads rules from their text, which has a word for each:
--   count/window                  a rolling window; see rule/window.lua
--   amount/period/burst/window    a token bucket; see rule/bucket.lua
--   count@calendar                a quota that resets; see rule/period.lua
-- Those after a `+` belong to the limit's other plans: they count use, and refuse nothing.
--
-- A rule's count is two values: `num`, the whole tokens left, and `past`, a text of its kind's own.
-- To spend is to lower `num`, and nothing else. Use under another plan can take it below 0.

---@class Rule
---@field kind Kind
---@field word string
---@field name string the same for two rules whose counts mean the same, apart from `size`
---@field size integer the most tokens that can be left
---@field slice integer `advance` may be put off within one multiple of this, as long as enough is left
---@field window? integer ms
---@field cycle? integer only for a rolling window; see rule/window.lua
---@field amount? integer only for a token bucket, which gains this many each `period` ms
---@field period? integer
---@field resets? fun(): string? only for a quota that resets: its calendar's times

---@class Rules
---@field [integer] Rule
---@field enforced integer how many come before the `+`
---@field lasting Rule[] those that say how long a subject is kept: all but the shorter rolling windows
---@field layout string|false see subject.lua

---@class Use
---@field age integer ms before the count's time
---@field count integer

--- `time` is when a count was last written.
---@class Kind
---@field advance fun(rule: Rule, num: integer, past: string, time: integer, now: integer): integer, string
---@field left fun(rule: Rule, num: integer, past: string, time: integer, now: integer): integer `advance`'s `num`
---@field refund fun(rule: Rule, num: integer, past: string, amount: integer): integer, string
---@field wait fun(rule: Rule, num: integer, past: string, time: integer, now: integer, cost: integer): integer
---@field ends fun(rule: Rule, num: integer, past: string, now: integer): integer when nothing is left to remember
---@field uses fun(rule: Rule, num: integer, past: string, time: integer): Use[] oldest first
---@field start fun(rule: Rule, uses: Use[], time: integer): integer, string a count that begins with these uses

--- Use counts until its slice has left the window, so steady demand gets at least 25/26 of the rate.
local SLICES = 25

---@param word string
---@param store? Store
---@return Rule
local function rule_of(word, store)
  local size, name = word:match('^(%d+)/(%d+)$')
  if size then
    local window = name + 0
    return {
      kind = require('limit.rule.window'),
      word = word,
      name = name,
      size = size + 0,
      slice = window < SLICES and 1 or (window - window % SLICES) / SLICES,
      window = window,
      cycle = 3 * window,
    }
  end
  local count, calendar = word:match('^(%d+)(@%x+)$')
  if count then
    local kind, resets = require('limit.rule.period'), store and function() return store.get(calendar) end
    return { kind = kind, word = word, name = calendar, size = count + 0, slice = 1000, resets = resets }
  end
  local amount, period, burst, written = word:match('^(%d+)/(%d+)/(%d+)/(%d+)$')
  return {
    kind = require('limit.rule.bucket'),
    word = word,
    name = word,
    size = burst + 0,
    slice = 1,
    window = written + 0,
    amount = amount + 0,
    period = period + 0,
  }
end

---@param text string
---@param store? Store
---@return Rules
return function(text, store)
  local lasting, enforced, longest = {}, nil, nil
  local parsed = { enforced = 0, lasting = lasting, layout = false }
  for word in text:gmatch('%S+') do
    if word == '+' then
      enforced = #parsed
    else
      local rule = rule_of(word, store)
      parsed[#parsed + 1] = rule
      if not rule.cycle then
        lasting[#lasting + 1] = rule
      elseif not longest or rule.window > longest.window then
        longest = rule
      end
    end
  end
  lasting[#lasting + 1] = longest
  parsed.enforced = enforced or #parsed
  return parsed
end
