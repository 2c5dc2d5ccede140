-- Converts the counts of formats 1 and 2, which kept one more number for each rule, in `part`.
--
-- For a window that was the use in its newest slice, and `past` had "stamp:count," for each of the others.
-- Format 1 has only token buckets.

local rules_of = require('limit.rules')

---@class OlderCounts: Counts
---@field part integer[]
---@field kept? OlderCounts

---@param counts OlderCounts it is changed in place
local function convert(counts)
  local past = {}
  for i, rule in ipairs(rules_of(counts.rates)) do
    if rule.cycle then
      past[i] = ('%d%s'):format(rule.size - counts.num[i] - counts.part[i], (',' .. counts.past[i]):sub(1, -2))
    else
      past[i] = ('%d'):format(counts.part[i])
    end
  end
  counts.past = past
  if counts.kept then
    convert(counts.kept)
  end
end

return convert
