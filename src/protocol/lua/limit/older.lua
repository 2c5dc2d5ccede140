-- Reads the counts of formats 1 and 2, which kept a number of each rule in `part`.
--
-- For a window that was the use in its newest slice, and `past` had "stamp:count," for each of the others.
-- Format 1 has only token buckets.

---@param counts Counts|{ part: integer[] }
---@param i integer which rule's
---@param rule Rule
---@return string past
return function(counts, i, rule)
  if not rule.cycle then
    return ('%d'):format(counts.part[i])
  end
  return ('%d%s'):format(rule.size - counts.num[i] - counts.part[i], (',' .. counts.past[i]):sub(1, -2))
end
