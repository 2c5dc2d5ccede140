-- What the two logs of refusals share: that of functions in store/library.lua, and of scripts in store/log.lua.
--
-- A reading's args   1 for the latest entries too or else 0, then limits
-- Its reply          for each limit, {what names this log, how many refusals it has had, {entries}}

local refusals = {}

--- The entries of each limit on each node.
refusals.KEPT = 1000
--- A longer key is cut, so that no caller can make the log large.
refusals.LONGEST = 300

---@param key string
---@param time integer
---@return string
function refusals.entry(key, time)
  return ('%d '):format(time) .. key:sub(1, refusals.LONGEST)
end

---@param args string[]
---@param read fun(limit: string, with_entries: boolean): string, integer, string[]
---@return table[]
function refusals.reply(args, read)
  local reply = {}
  for i = 2, #args do
    reply[i - 1] = { read(args[i], args[1] == '1') }
  end
  return reply
end

return refusals
