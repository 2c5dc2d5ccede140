-- Finds the terms of a subject: those of its override, else of the call's plan, else the limit's own.
-- protocol/limit/fields.rs writes the fields that are read here.

local fault = require('fault')
local rules_of = require('limit.rules')

---@class Store where a command finds terms, and logs refusals
---@field get fun(field: string): string?
---@field log_refusal fun(limit: string, key: string, now: integer)
---@field parsed table<string, Terms> by field; it holds only what the config has

---@class Terms
---@field name string the limit's
---@field rates string the rules as text
---@field rules Rules
---@field policies string the items of RateLimit-Policy, one for each enforced rule, parted by spaces
---@field block? integer ms
---@field shadow? boolean
---@field plans? boolean whether the limit has any
---@field overrides? boolean

local find = string.find

---@param store Store
---@param field string
---@return Terms?
local function parse(store, field)
  local json = store.get(field)
  if json then
    local terms = cjson.decode(json)
    terms.rules = rules_of(terms.rates, store)
    store.parsed[field] = terms
    return terms
  end
end

---@param context LimitContext
---@param store Store
---@param key string
---@param plan? string
---@return Terms
return function(context, store, key, plan)
  local start = context.stem or context.root
  local is_ours = #key > #start and find(key, start, 1, true) == 1
  local name = is_ours and (context.name or key:match('^([%l%d_]+):.', #start + 1)) --[[@as string]]
  if not name then
    local form = context.stem or (context.root .. '<limit>:')
    fault.raise("a key must be '" .. form .. "<subject>', not '" .. key:sub(1, 100) .. "'")
  end
  local terms = store.parsed[name] or parse(store, name) or fault.raise("there is no limit named '" .. name .. "'")
  local override = terms.overrides and store.get(key:sub(#context.root + 1))
  if plan and terms.plans then
    local field = name .. '/' .. plan
    terms = store.parsed[field]
      or parse(store, field)
      or fault.raise("the limit '" .. name .. "' has no plan named '" .. plan:sub(1, 100) .. "'")
  end
  if override then
    return store.parsed[override] or parse(store, override) or fault.raise('the limit is being edited; try again')
  end
  return terms
end
