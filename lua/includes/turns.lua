-- Whose turn it is: start-time fair queueing by cost / weight.
--
-- A tenant with waiting jobs is in exactly one sorted set, named by state.set:
-- "ready:<its highest priority>", scored by tag, or "blocked:<era>", scored by
-- when its own limit lifts. A policy change begins a new era, and the tenants
-- blocked in older ones are judged again.
--@include ready
local turns = { unblock_steps = STEPS }

local READY = { high = "ready:high", normal = "ready:normal", low = "ready:low" }

local function top_priority(tenant)
  local lanes = tenant.state.lanes
  return lanes.high and lanes.high.jobs > 0 and "high"
    or lanes.normal and lanes.normal.jobs > 0 and "normal"
    or lanes.low and lanes.low.jobs > 0 and "low"
    or nil
end

local function leave_set(tenant)
  local state = tenant.state
  if state.set and state.set == READY[state.priority] then
    ready.put(state.set, tenant.name, nil)
  elseif state.set then
    redis.call("ZREM", prefix .. state.set, tenant.name)
  end
  state.set = nil
end

-- Puts a tenant where its lanes say it belongs. A blocked one stays so unless
-- its priority changed or tenant.recheck says that its limit may have lifted.
function turns.place(tenant)
  local state, priority = tenant.state, top_priority(tenant)
  if priority == state.priority and not tenant.recheck then
    return
  end
  if priority then
    local set, lane = READY[priority], lane_of(tenant, priority)
    if state.set ~= set then
      leave_set(tenant)
      -- Idling earns no credit. Waiting for its own rate earns one turn, or a
      -- tenant would queue behind everyone after each of its jobs.
      lane.tag = max(lane.tag, lane_of(queue, priority).tag - (state.blocked_by == "rate" and 1 or 0))
      queue.wake = queue.wake or queue.state.hungry
    end
    ready.put(set, tenant.name, lane.tag)
    state.set = set
  else
    leave_set(tenant)
  end
  tenants.touch(tenant)
  state.priority, state.blocked_by, tenant.recheck = priority, nil, nil
end

-- Returns the ready tenant whose turn it is.
function turns.next()
  for rank = 1, #PRIORITIES do
    local lane = queue.state.lanes[PRIORITIES[rank]]
    local name = lane and lane.jobs > 0 and ready.first(READY[PRIORITIES[rank]])
    if name then
      return tenants.get(name)
    end
  end
end

-- Moves a tenant back in the order by a cost, or forward by a negative one.
function turns.charge(tenant, priority, cost)
  local lane = lane_of(tenant, priority)
  lane.tag = lane.tag + cost / tenant.rules.weight
  tenant.recheck = true
end

function turns.take(tenant, job)
  local clock = lane_of(queue, job.priority)
  clock.tag = max(clock.tag, lane_of(tenant, job.priority).tag)
  turns.charge(tenant, job.priority, job.cost)
  turns.place(tenant)
end

local function blocked_set(era)
  return "blocked:" .. int(era)
end

-- Returns when the first blocked tenant is due.
function turns.next_unblock()
  if not turns.first_due then
    local first = redis.call("ZRANGE", prefix .. blocked_set(queue.state.era), "0", "0", "WITHSCORES")
    turns.first_due = tonumber(first[2] or FOREVER)
  end
  return turns.first_due
end

function turns.block(tenant, due, limit)
  leave_set(tenant)
  tenant.state.set, tenant.state.blocked_by = blocked_set(queue.state.era), limit
  redis.call("ZADD", prefix .. tenant.state.set, due, tenant.name)
  tenants.touch(tenant)
  turns.first_due = min(turns.next_unblock(), due)
end

-- Returns whether it had the steps to release all that are due.
local function release(era, due)
  if turns.unblock_steps > 0 then
    local key = prefix .. blocked_set(era)
    for _, name in ipairs(redis.call("ZRANGEBYSCORE", key, "-inf", due, "LIMIT", "0", int(turns.unblock_steps))) do
      local tenant = tenants.get(name)
      tenant.recheck = true
      turns.place(tenant)
      turns.unblock_steps = turns.unblock_steps - 1
    end
  end
  return turns.unblock_steps > 0
end

-- Makes ready the tenants whose limits lift by `at`, and those of older eras.
function turns.unblock(at)
  local state = queue.state
  while state.oldest_era < state.era and release(state.oldest_era, FOREVER) do
    state.oldest_era = state.oldest_era + 1
    turns.unblock_steps = turns.unblock_steps - 1
  end
  if turns.unblock_steps > 0 and turns.next_unblock() <= at then
    release(state.era, at)
    turns.first_due = nil
  end
end

function turns.begin_era()
  queue.state.era, turns.first_due = queue.state.era + 1, nil
  wake_workers()
end
