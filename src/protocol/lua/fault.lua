-- Errors that name a cause which a person can mend.

local fault = {}

---@param message string
function fault.raise(message)
  error({ fault = message })
end

--- Runs a consumer's command, and answers a fault with a plain error instead of a stack trace.
---@param command function
---@param keys? string[]
---@param args? string[]
---@param context? any
---@return any reply
function fault.guard(command, keys, args, context)
  local ok, result = pcall(command, keys, args, context)
  if ok then
    return result
  elseif type(result) == 'table' then
    return redis.error_reply(result.err or ('ERR ' .. result.fault))
  end
  return redis.error_reply(result)
end

--- Whether Redis refused a script's key because its slot is elsewhere or moving. The words differ by version.
---@param cause string
---@return boolean
function fault.is_moved(cause)
  return (cause:find('non local key', 1, true) or cause:find('rehashing of the slot', 1, true)) ~= nil
end

return fault
