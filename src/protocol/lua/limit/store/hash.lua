-- The store of scripts: a hash that the daemon keeps, so that a script's SHA outlasts edits.

---@param root string
---@return Store
return function(root)
  local key, is_found = root .. '{1}', false
  return {
    parsed = {},
    get = function(field)
      -- A single server has it in the first place, and then the first field saves looking for it.
      local value = not is_found and redis.pcall('HGET', key, field)
      if type(value) ~= 'string' then
        key = is_found and key or require('limit.store.place').expect(root)
        value = redis.call('HGET', key, field)
      end
      is_found = true
      return value or nil
    end,
    log_refusal = function(limit, subject_key, now)
      pcall(require('limit.store.log').add, key, limit, subject_key, now)
    end,
  }
end
