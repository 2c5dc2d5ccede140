-- Redis has no `require`. Modules are run on first use, so a call pays only for those it needs.

local loaded = {}
---@type fun(name: string): any
local run_module

---@param name string
---@return any
local function require(name)
  local module = loaded[name]
  if not module then
    module = run_module(name)
    loaded[name] = module
  end
  return module
end
