-- Replaces what is set for one tenant. Its jobs and its usage stay.
--
-- Request  tenant; zones; rules: compiled, as JSON, or absent to remove them
--          and any pause
-- Returns  "ok", or "plan" if the policy has no such plan
--@include transition
--@include zones
local state, key = queue.state, prefix .. "overrides"

local function count_user(rules, change)
  if rules then
    state.overrides = state.overrides + change
    if rules.plan then
      local users = (state.plan_users[rules.plan] or 0) + change
      state.plan_users[rules.plan] = users > 0 and users or nil
    end
  end
end

local rules = request.rules and cjson.decode(request.rules)
if rules and rules.plan and not (queue.rules.plans and queue.rules.plans[rules.plan]) then
  return "plan"
end
count_user(read_rules("overrides", request.tenant), -1)
count_user(rules, 1)

proceed_when_full()
save_zones()
if rules then
  redis.call("HSET", key, request.tenant, request.rules)
else
  redis.call("HDEL", key, request.tenant)
end

local tenant = tenants.or_queue(request.tenant)
tenant.state.revision = (tenant.state.revision or 0) + 1
tenant.state.paused = rules and tenant.state.paused or nil
commit()
return "ok"
