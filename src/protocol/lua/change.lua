-- What a commit may do to a record before it refills. The commit stores the result, if its checks pass.

local keys = require('keys')
local record = require('record')

---@alias Change fun(raw: string|false, a: string, b: string, list: string, now: integer): string|false

---@param raw string|false
---@param edit fun(r: Record)
---@return string|false
local function edited(raw, edit)
  local r = raw and record.decode(raw)
  if not r then
    return false
  end
  edit(r)
  return record.encode(r)
end

---@type table<string, Change>
local change = {}

--- Puts `new` in the place of `expected`, which is empty where there was no record.
function change.replace(raw, expected, new, list)
  if (raw or '') ~= expected then
    return false
  elseif redis.call('EXISTS', keys.of(ARGV[1], 'line', list)) == 0 then
    return new
  end
  -- Tickets came before the record, and the owner is to look for them.
  return edited(new, function(r)
    r.extras.waiting, r.extras.arrival = r.extras.waiting or 1, r.extras.arrival or 1
  end)
end

--- Every commit writes the definition, so a new one only has to end a removal.
function change.define(raw)
  return edited(raw, function(r)
    r.extras.retired = nil
  end)
end

function change.retire(raw, _, _, _, now)
  return edited(raw, function(r)
    r.extras.retired = r.extras.retired or now
  end)
end

function change.touch(raw)
  return raw
end

return change
