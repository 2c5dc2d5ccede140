-- A bucket's terms, as far as consumers' commands need them. definition.rs writes them.

---@class Definition
---@field kind 'every'|'rate'|'cron'|'unpaced'
---@field max integer
---@field longest integer the longest that the list gets
---@field tick integer tokens in one refill
---@field amount integer tokens per period
---@field period integer ms; only for `every` and `rate`
---@field step integer a rate's refills fall on multiples of this many ms
---@field quotas [integer, integer|string, integer][] each a limit, a window or a calendar, and a margin
---@field strict boolean the first quota is the rate's own window
---@field concurrent integer 0 for no limit
---@field lease integer
---@field reserve integer in hundredths of a percent

local KINDS = { 'every', 'rate', 'cron', 'unpaced' }
local MOST_KNOWN = 1000

--- A function's variables outlast its call, so it decodes a definition once.
---@type table<string, Definition>
local known = {}
local count = 0

---@param bytes string
---@return Definition
return function(bytes)
  local def = known[bytes]
  if def then
    return def
  elseif count == MOST_KNOWN then
    known, count = {}, 0
  end
  local terms = cmsgpack.unpack(bytes)
  local concurrent = terms[10] or 0
  def = {
    kind = KINDS[terms[1]], max = terms[2], longest = concurrent > 0 and 0 or terms[2], tick = terms[3],
    amount = terms[4], period = terms[5], step = terms[6], quotas = terms[8], strict = terms[9],
    concurrent = concurrent, lease = terms[11] or 0, reserve = terms[12] or 0,
  }
  known[bytes], count = def, count + 1
  return def
end
