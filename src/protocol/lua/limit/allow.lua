-- Decides one request against one or more per-key limits. It passes every rule of each, or spends nothing.
--
-- keys   <prefix>:limit:<limit>:<subject>, for each limit
-- args   see options.lua
-- Reply  1 or 0; with DETAIL or HEADERS, see detail.lua and headers.lua

local clock = require('clock')
local find_terms = require('limit.terms')
local subject = require('limit.subject')

---@class LimitContext
---@field root string what the keys of every limit start with
---@field name? string the one limit that this command serves
---@field stem? string what that limit's keys start with
---@field open fun(root: string): Store

--- The call's subjects, up to the first nil. An FCALL reuses the last one's table, since garbage is much of its cost.
---@type Subject[]
local states = {}

---@param keys string[]
---@param args string[]
---@param context LimitContext
---@return integer|(integer|string)[]
return function(keys, args, context)
  local cost, plan, form = 1, nil, nil
  if args[1] then
    cost, plan, form = require('limit.options').parse(args)
  end
  if #keys ~= 1 then
    require('limit.options').check_keys(keys, context)
  end

  local store, now, allowed = context.open(context.root), clock.now(), true
  states[#keys + 1] = nil
  for i = 1, #keys do
    local terms = find_terms(context, store, keys[i], plan)
    if cost > 1 then
      require('limit.options').check_cost(terms, cost)
    end
    local state = subject.load(keys[i], terms, now, cost, form ~= nil or cost < 0)
    allowed, states[i] = allowed and (terms.shadow or not state.refuses), state
  end

  for i = 1, cost == 0 and 0 or #keys do
    local state = states[i]
    if state.refuses then
      store.log_refusal(state.terms.name, keys[i], now)
      if state.terms.block and not state.blocked then
        state.blocked, state.changed = now, true
      end
    elseif cost < 0 then
      require('limit.refund')(state, -cost)
    elseif allowed then
      local num = state.num
      for rule = 1, #num do
        num[rule] = num[rule] - cost
      end
      state.changed = #num > 0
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
