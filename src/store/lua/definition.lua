-- A bucket's terms, as the daemon sends them and the record keeps them:
-- the JSON array [max, kind, amount, period, step, [limit, span]...].

---@class Definition
---@field text string
---@field max integer
---@field kind 'every'|'rate'|'cron'
---@field amount integer tokens per period, or per tick of a calendar
---@field period any ms, or the name of a calendar
---@field step integer visits fall on multiples of this many ms
---@field tick integer tokens per tick
---@field quotas? [integer, integer|string][] limits, each with its window in ms or its calendar's name
---@field since? integer the cursor that `due` and `punctual` were last worked out for
---@field due? integer
---@field punctual? integer

local definition = {}

---@param text string
---@return Definition
function definition.parse(text)
  local terms = cjson.decode(text)
  return {
    text = text,
    max = terms[1],
    kind = terms[2],
    amount = terms[3],
    period = terms[4],
    step = terms[5],
    tick = terms[2] == 'rate' and 1 or terms[3],
    quotas = terms[6] and { unpack(terms, 6) },
  }
end

return definition
