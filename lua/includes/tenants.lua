-- Tenants, each read once per script and written once at its end.
--@include limits
local tenants = { texts = {}, loaded = {}, changed = {} }

-- An idle tenant is kept this long at least, so that it keeps its turn.
local TENANT_LINGER = 60000

local function read_rules(hash, field)
  local text = redis.call("HGET", prefix .. hash, field)
  return text and cjson.decode(text)
end

-- Layers a tenant's rules key by key: the defaults, its plan, its entry in the
-- policy, and what was set for it while running.
local function rules_of(name)
  local declared = queue.rules.lists_tenants and read_rules("declared", name)
  local own = queue.state.overrides > 0 and read_rules("overrides", name)
  if not declared and not own then
    return queue.rules.tenant_defaults
  end
  local plan = own and own.plan or declared and declared.plan
  local rules = {}
  for _, layer in ipairs({ queue.rules.tenant_defaults, plan and queue.rules.plans[plan] or NONE, declared or NONE, own or NONE }) do
    for key, value in pairs(layer) do
      rules[key] = value
    end
  end
  return rules
end

-- Fetches in one command the tenants that tenants.get is about to be asked for.
function tenants.fetch(names)
  local keys, wanted = {}, {}
  for _, name in ipairs(names) do
    if tenants.texts[name] == nil then
      tenants.texts[name], wanted[#wanted + 1], keys[#keys + 1] = false, name, prefix .. "tenant:" .. name
    end
  end
  for i, text in ipairs(#keys > 0 and redis.call("MGET", unpack(keys)) or keys) do
    tenants.texts[wanted[i]] = text
  end
end

function tenants.get(name)
  local tenant = tenants.loaded[name]
  if not tenant then
    if tenants.texts[name] == nil then
      tenants.fetch({ name })
    end
    local state = tenants.texts[name] and cjson.decode(tenants.texts[name])
      or { waiting = 0, scheduled = 0, running = 0, dead = 0, lanes = {}, meters = {} }
    tenant = { name = name, rules = rules_of(name), state = state, was_waiting = state.waiting, was_braked = state.brake }
    limits.follow_clock(tenant)
    tenants.loaded[name] = tenant
  end
  return tenant
end

function tenants.touch(tenant)
  if not tenant.changed then
    tenant.changed = true
    tenants.changed[#tenants.changed + 1] = tenant
  end
end

-- Returns the scope that an operator's request is about, ready to be changed.
function tenants.or_queue(name)
  if not name then
    return queue
  end
  local tenant = tenants.get(name)
  tenant.recheck = true
  tenants.touch(tenant)
  return tenant
end

function tenants.save()
  local kept, backlogs, emptied = {}, {}, {}
  for _, tenant in ipairs(tenants.changed) do
    local key, state = prefix .. "tenant:" .. tenant.name, tenant.state
    if state.paused or state.waiting + state.scheduled + state.running + state.dead > 0 then
      append(kept, key, cjson.encode(state))
    else
      redis.call("SET", key, cjson.encode(state), "PX", int(max(TENANT_LINGER, ceil(limits.lapses_at(tenant) - now))))
    end
    if state.brake and state.brake.kind ~= "warm_up" then
      redis.call("ZADD", prefix .. "held", int(ceil(brake.lapses_at(tenant))), tenant.name)
    elseif tenant.was_braked then
      redis.call("ZREM", prefix .. "held", tenant.name)
    end
    if state.waiting == 0 and tenant.was_waiting > 0 then
      emptied[#emptied + 1] = tenant.name
    elseif state.waiting ~= tenant.was_waiting then
      append(backlogs, int(state.waiting), tenant.name)
    end
  end
  if #kept > 0 then
    redis.call("MSET", unpack(kept))
  end
  call_with("ZADD", prefix .. "backlogs", backlogs)
  call_with("ZREM", prefix .. "backlogs", emptied)
end
