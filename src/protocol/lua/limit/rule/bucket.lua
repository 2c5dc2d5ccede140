-- A token bucket of `size` that gains `amount` each `period` ms. The functions are described in rules.lua.
--
-- `past` is the fraction of a token beyond `num`, in units of 1/period, so refills are exact.

local bucket = {}

--- In units of 1/period. Another plan's use can be more than the bucket holds, which only empties it.
---@param rule Rule
---@param num integer
---@param past string
---@return integer
function bucket.balance(rule, num, past)
  return num < 0 and 0 or num * rule.period + past
end

---@param rule Rule
---@param balance integer
---@return integer num
---@return string past
function bucket.with_balance(rule, balance)
  if balance >= rule.size * rule.period then
    return rule.size, '0'
  end
  local fraction = balance % rule.period
  return (balance - fraction) / rule.period, ('%d'):format(fraction)
end

function bucket.advance(rule, num, past, time, now)
  return bucket.with_balance(rule, bucket.balance(rule, num, past) + (now - time) * rule.amount)
end

bucket.left = bucket.advance

function bucket.refund(rule, num, past, amount)
  return bucket.with_balance(rule, bucket.balance(rule, num, past) + math.min(amount, rule.size) * rule.period)
end

function bucket.wait(rule, num, past, _, _, cost)
  return math.ceil((cost * rule.period - bucket.balance(rule, num, past)) / rule.amount)
end

function bucket.ends(rule, num, past, now)
  return now + bucket.wait(rule, num, past, now, now, rule.size)
end

function bucket.uses(rule, num)
  return { { age = 0, count = rule.size - math.max(num, 0) } }
end

function bucket.start(rule, uses)
  local num = rule.size
  for _, use in ipairs(uses) do
    num = num - (use.age < rule.window and use.count or 0)
  end
  return math.max(num, 0), '0'
end

return bucket
