-- Decides one request against one or more per-key limits. It passes every rule of each, or spends nothing.
--
-- keys   <prefix>:limit:<limit>:<subject>, for each limit
-- args   see options.lua
-- Reply  1 or 0; with DETAIL or HEADERS, see detail.lua and headers.lua

local clock = require('clock')
local fault = require('fault')
local find_terms = require('limit.terms')
local subject = require('limit.subject')

---@class LimitContext
---@field root string what the keys of every limit start with
---@field name? string the one limit that this command serves
---@field stem? string what that limit's keys start with
---@field open fun(root: string): Store

local MOST_KEYS = 16
local ALL = math.huge

---@param keys string[]
---@param context LimitContext
local function check_keys(keys, context)
  if context.name then
    fault.raise("give one key, '" .. context.stem .. "<subject>'")
  elseif #keys < 1 or #keys > MOST_KEYS then
    fault.raise('give 1 to ' .. MOST_KEYS .. " keys, each '" .. context.root .. "<limit>:<subject>'")
  end
  require('arguments').check_distinct(keys)
end

---@param state Subject
---@param cost integer
---@return boolean
local function refuses(state, cost)
  local terms, num = state.terms, state.num
  local rules = terms.rules
  local short = state.blocked ~= nil and rules.enforced > 0
  for i = 1, rules.enforced do
    if num[i] < cost then
      local size = rules[i].size
      if cost > size and size > 0 and not terms.shadow then
        fault.raise(('a cost of %d can never be granted: the most at once is %d'):format(cost, size))
      end
      short = true
    end
  end
  return short
end

---@param keys string[]
---@param args string[]
---@param context LimitContext
---@return integer|(integer|string)[]
return function(keys, args, context)
  local cost, plan, form = 1, nil, nil
  if args[1] then
    cost, plan, form = require('limit.options')(args)
  end
  if #keys ~= 1 then
    check_keys(keys, context)
  end

  local store, now = context.open(context.root), clock.now()
  ---@type any[] it has room for one, which saves growing it
  local states = { false }
  local allowed = true
  local needed = (form or cost < 0) and ALL or cost
  for i = 1, #keys do
    local state = subject.load(keys[i], find_terms(context, store, keys[i], plan), now, needed)
    if cost > 0 and refuses(state, cost) then
      state.refuses, allowed = true, allowed and state.terms.shadow == true
    end
    states[i] = state
  end

  for i = 1, cost == 0 and 0 or #keys do
    local state = states[i] --[[@as Subject]]
    if state.refuses then
      store.log_refusal(state.terms.name, keys[i], now)
      if state.terms.block and not state.blocked then
        state.blocked, state.changed = now, true
      end
    elseif cost < 0 then
      subject.refund(state, -cost)
    elseif allowed then
      subject.spend(state, cost)
    end
    if state.changed then
      subject.save(keys[i], state, now)
    end
  end

  if form == 'DETAIL' then
    return require('limit.detail').reply(states, allowed, cost, now)
  elseif form == 'HEADERS' then
    return require('limit.headers')(states, allowed, cost, now)
  end
  return allowed and 1 or 0
end
