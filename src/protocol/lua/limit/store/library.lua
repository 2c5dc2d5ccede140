-- The store of functions. The terms are part of the library, and refusals are logged in its memory,
-- which costs no command and lasts until the library is loaded again.

local clock = require('clock')
local refusals = require('limit.refusals')

---@class Library
---@field root string
---@field digest string
---@field fields table<string, string>
---@field is_shared? boolean another database is known to have the same prefix
---@field store? Store its own, once it has been opened

---@class Log
---@field began integer
---@field total integer
---@field keys string[] the latest refusals, each in the place of the oldest
---@field times integer[]

--- A daemon that has not checked its library for this long, in ms, is taken to have stopped.
local LEASE = 15000
local KEPT, LONGEST = refusals.KEPT, refusals.LONGEST

---@type table<string, Log>
local logs = {}
local checked = 0

local library = {}

---@param limit string
---@param key string
---@param now integer
local function log_refusal(limit, key, now)
  local log = logs[limit] or { began = now, total = 0, keys = {}, times = {} }
  local place = log.total % KEPT + 1
  log.keys[place], log.times[place] = #key > LONGEST and key:sub(1, LONGEST) or key, now
  logs[limit], log.total = log, log.total + 1
end

--- Functions are the same in every database, and limits are not.
---@param loaded Library
---@return boolean
local function is_another_database(loaded)
  local digest = redis.pcall('GET', loaded.root .. '{1}:digest')
  return type(digest) == 'string' and digest ~= loaded.digest
end

---@param loaded Library
---@return Store
function library.open(loaded)
  if loaded.is_shared and is_another_database(loaded) then
    return require('limit.store.hash')(loaded.root)
  end
  loaded.store = loaded.store
    or { parsed = {}, log_refusal = log_refusal, get = function(field) return loaded.fields[field] end }
  return loaded.store
end

--- Tells a daemon whether to load its library in place of this one.
---
--- args   the digest of its library; then those that came from its database before, or * for any
--- Reply  {'current', 'replace' or 'taken'; 1 if another database has the same prefix, or else 0}
---@param _ string[]
---@param args string[]
---@param loaded Library
---@return string|table
function library.version(_, args, loaded)
  if not args[1] then
    return loaded.digest
  end
  local now = clock.now()
  local verdict = math.abs(now - checked) < LEASE and 'taken' or 'replace'
  for i = #args, 1, -1 do
    if args[i] == loaded.digest or args[i] == '*' then
      verdict = i == 1 and 'current' or 'replace'
    end
  end
  checked = verdict == 'current' and now or checked
  loaded.is_shared = loaded.is_shared or verdict == 'taken'
  return { verdict, loaded.is_shared and 1 or 0 }
end

--- See refusals.lua.
---@param _ string[]
---@param args string[]
---@param loaded Library
---@return table[]
function library.refusals(_, args, loaded)
  local ours = not (loaded.is_shared and is_another_database(loaded)) and logs or {}
  return refusals.reply(args, function(limit, with_entries)
    local log, entries = ours[limit] or { began = 0, total = 0, keys = {}, times = {} }, {}
    for i = 1, with_entries and #log.keys or 0 do
      entries[i] = refusals.entry(log.keys[i], log.times[i])
    end
    return ('%d'):format(log.began), log.total, entries
  end)
end

return library
