-- Stores a policy, unless another change came first, and creates the queue if it
-- is new. What has been spent stays spent.
--
-- Request  base, patch  the two layers, as JSON for Go to read back
--          rules        their compiled sum, as JSON, with the next version
--          zones
-- ARGV[3…] name, compiled rules, name, ... of the tenants that the policy lists
-- Returns  {"ok"}, {"stale"}, or {"plan", name} for a plan that it lacks and
--          tenants still use
--@include zones
local rules = cjson.decode(request.rules)
if rules.version ~= (stored[2] and cjson.decode(stored[2]).version or 0) + 1 then
  return { "stale" }
end

local state = stored[3] and cjson.decode(stored[3]) or {
  waiting = 0, scheduled = 0, running = 0, dead = 0, done = 0, expired = 0, cancelled = 0,
  seq = 0, started = 0, slot = 0, slot_frac = 0, due = FOREVER, era = 0, oldest_era = 1,
  overrides = 0, plan_users = {}, lanes = {}, meters = {},
}
for plan in pairs(state.plan_users) do
  if not (rules.plans and rules.plans[plan]) then
    return { "plan", plan }
  end
end
state.era = state.era + 1 -- blocked tenants are judged again: see includes/turns.lua

redis.call("UNLINK", prefix .. "declared")
for first = 3, #ARGV, 1000 do
  redis.call("HSET", prefix .. "declared", unpack(ARGV, first, min(first + 999, #ARGV)))
end
save_zones()
redis.call("HSET", KEYS[1], "format", int(FORMAT), "base", request.base, "patch", request.patch,
  "rules", request.rules, "type", rules.type or "", "state", cjson.encode(state))
publish_wake()
return { "ok" }
