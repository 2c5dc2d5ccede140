-- Gives tokens back to a subject, but no more than it has used.

---@param state Subject
---@param amount integer
return function(state, amount)
  local num, past = state.num, state.past
  for i, rule in ipairs(state.terms.rules) do
    state.changed = state.changed or num[i] < rule.size
    num[i], past[i] = rule.kind.refund(rule, num[i], past[i], amount)
  end
end
