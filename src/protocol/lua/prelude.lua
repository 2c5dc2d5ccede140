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

--- A function's globals lie behind a metatable, and are not there while its library loads. So the modules
--- get these as locals of the same names, which are set when the first of them runs.
local function globals()
  return redis, cjson, cmsgpack, struct, math, string, ipairs, pcall, type, unpack
end
