-- Says why a subject's state cannot be read.

local fault = require('fault')

---@param key string
---@param raw string|table|false what GET answered
---@param caught any
return function(key, raw, caught)
  if type(raw) == 'table' and not raw.err:find('WRONGTYPE', 1, true) then
    error(raw)
  end
  caught = type(caught) == 'table' and caught or {}
  local why = caught.newer
    and 'has format ' .. caught.newer .. ", from a newer refilld; upgrade this one, or read the script's SHA again"
  fault.raise(caught.fault or ("the key '%s' %s"):format(key, why or "does not hold a limit's state; delete it"))
end
