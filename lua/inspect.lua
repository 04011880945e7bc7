-- Reads the queue, and with it one tenant or one job. It writes nothing.
--
-- Request  id or tenant, or neither
--          rivals: how many tenants with waiting jobs to describe
-- Returns  each empty if there is none: store.View, the job's record, and as
--          JSON the queue, the tenant, and a list of the rivals
--@include lanes
--@include tenants
local function describe(scope, stands_for)
  local rules, state = scope.rules, scope.state
  local view = {
    name = scope.name, paused = state.paused, plan = rules.plan, weight = rules.weight, source = rules.source,
    stands_for = stands_for,
    concurrency = rules.concurrency, max_backlog = rules.max_backlog, hours = rules.hours,
    counts = {
      waiting = state.waiting, scheduled = state.scheduled, running = state.running, dead = state.dead,
      done = state.done, expired = state.expired, cancelled = state.cancelled,
    },
    lanes = { lane_of(scope, "high"), lane_of(scope, "normal"), lane_of(scope, "low") },
  }
  if has_rate(rules) then
    view.bucket = {
      name = rules.rate_name, rate = rules.rate, burst = rules.burst,
      tokens = bucket.tokens(rules, state.bucket, now), full_at = ceil(bucket.full_at(rules, state.bucket)),
    }
  end
  if state.brake and (state.brake.open or brake.lapses_at(scope) > now) then
    view.brake = {
      kind = state.brake.kind, reason = state.brake.reason, hold = state.brake.hold, open = state.brake.open,
      rate = brake.rate(scope, now),
    }
  end
  for i, quota in ipairs(rules.quotas or NONE) do
    local kind, meter = kind_of(quota), state.meters[quota.meter]
    view.quotas = view.quotas or {}
    view.quotas[i] = {
      rule = quota, used = kind.used(quota, meter, now), resets_at = ceil(kind.resets_at(quota, meter, now)),
      frees_at = ceil(kind.earliest(quota, meter, max(1, quota.limit - kind.used(quota, meter, now) + 1), now, 0)),
    }
  end
  return cjson.encode(view)
end

-- Half are the busiest tenants. The rest are evenly spaced, and each stands for
-- those around it.
local function describe_rivals(total, wanted)
  local rivals, busiest = {}, total > wanted and floor(wanted / 2) or total
  local stride = total > wanted and (total - busiest) / (wanted - busiest) or 1
  for i = 0, min(total, wanted) - 1 do
    local rank = int(i < busiest and i or floor(busiest + (i - busiest + 0.5) * stride))
    local rival = tenants.get(redis.call("ZREVRANGE", prefix .. "backlogs", rank, rank)[1])
    rivals[i + 1] = describe(rival, i < busiest and 1 or stride)
  end
  return rivals
end

-- Returns the limit that holds a job longest.
local function obstacle(job, tenant)
  local found = { ends = now }
  for _, scope in ipairs({ queue, tenant }) do
    local ends, kind, name = limits.earliest(scope, job, now, 0)
    if ends > found.ends then
      found = { ends = ceil(ends), kind = kind, name = name, tenant = scope == tenant }
    end
  end
  return found.kind and found
end

-- Estimates from the job's place how many wait before it in its lane.
local function jobs_ahead(job, tenant)
  local lane, entries = lane_of(tenant, job.priority), redis.call("LLEN", lane_key(tenant, job.priority))
  return max(0, min(lane.jobs - 1, entries - 1 - (lane.pushed - job.place)))
end

-- Looks at the first job of each lane of the tenants that have been read.
local function oldest_wait()
  local oldest = now
  for _, tenant in pairs(tenants.loaded) do
    for _, priority in ipairs(PRIORITIES) do
      local job = lane_of(tenant, priority).jobs > 0 and lanes.peek(tenant, priority)
      oldest = job and min(oldest, max(job.at, job.due or 0)) or oldest
    end
  end
  return floor(now - oldest)
end

local view = {
  held = redis.call("ZCOUNT", prefix .. "held", int(floor(now)), "+inf"),
  now = floor(now), started = queue.state.started, run_time = queue.state.run_time,
  tenants = redis.call("ZCARD", prefix .. "backlogs"), workers = 0, slots = 0,
}
for _, text in ipairs(redis.call("HVALS", prefix .. "workers")) do
  local worker = cjson.decode(text)
  if worker.expires > now then
    view.workers, view.slots = view.workers + 1, view.slots + worker.slots
  end
end

records.load({ request.id })
local job = request.id and records.loaded[request.id]
local name = job and job.tenant or request.tenant
local tenant = name and tenants.get(name)
if job and job.state == "waiting" then
  view.obstacle, view.ahead = obstacle(job, tenant), jobs_ahead(job, tenant)
end
local rivals = describe_rivals(view.tenants, request.rivals)
view.oldest_wait = not name and oldest_wait() or nil
return { cjson.encode(view), job and codec.encode(job) or "", describe(queue), tenant and describe(tenant) or "", rivals }
