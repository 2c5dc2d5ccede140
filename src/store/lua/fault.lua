-- Errors that name a cause which a person can mend.

local fault = {}

---@param message string
function fault.raise(message)
  error({ fault = message })
end

--- The text of anything that `pcall` caught.
---@param caught any
---@return string
function fault.text(caught)
  if type(caught) == 'table' then
    return caught.fault or caught.err
  end
  return tostring(caught)
end

--- Runs a consumer's command, and answers a fault with a plain error instead of a stack trace.
---@param command function
---@return any reply
function fault.guard(command, ...)
  local ok, result = pcall(command, ...)
  if ok then
    return result
  end
  local ours = type(result) == 'table' and result.fault
  return redis.error_reply(ours and 'ERR ' .. ours or fault.text(result))
end

return fault
