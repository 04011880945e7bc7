-- All the limits of one scope, checked together and spent together.
--@include queue
--@include bucket
--@include rolling
--@include fixed
--@include hours
--@include brake
local limits = {}

calendar.zones_key = prefix .. "zones"

local NONE = {}

-- No slot is granted further ahead than this, so one that is shows that
-- Redis's clock went back.
local MAX_HORIZON = 2000

local function kind_of(quota)
  return quota.unit and fixed or rolling
end

-- Returns the first time from `at` that the scope's limits might admit the job,
-- and if that is later, the kind and name of the limit that decides it. Only
-- `at` itself is a yes: by a later time, hours may have closed.
function limits.earliest(scope, job, at, slack)
  local rules, state, rank = scope.rules, scope.state, RANK[job.priority]
  if state.paused then
    return FOREVER, "paused"
  elseif rules.concurrency and state.running >= rules.concurrency then
    return FOREVER, "concurrency"
  end
  local kind, name
  if has_rate(rules) then
    local time = bucket.earliest(rules, state.bucket, job.cost, at)
    if time > at then
      at, kind, name = time, "rate", rules.rate_name
    end
  end
  for i = 1, #(rules.quotas or NONE) do
    local quota = rules.quotas[i]
    if rank >= quota.stops then
      local time = kind_of(quota).earliest(quota, state.meters[quota.meter], quota.jobs and 1 or job.cost, at, slack)
      if time > at then
        at, kind, name = time, "quota", quota.name
      end
    end
  end
  if state.brake then
    local time = brake.earliest(scope, job, at)
    if time > at then
      at, kind, name = time, "hold", state.brake.kind
    end
  end
  if rules.hours and rank >= rules.hours.stops then
    local time = hours.earliest(rules.hours, at, slack)
    if time > at then
      at, kind, name = time, "hours", rules.hours.name
    end
  end
  return at, kind, name
end

-- Returns the first time from `at` that the scope might admit any job at all.
function limits.next_slot(scope, at)
  local rules, state = scope.rules, scope.state
  if state.paused or (rules.concurrency and state.running >= rules.concurrency) then
    return FOREVER
  end
  return has_rate(rules) and bucket.earliest(rules, state.bucket, 1, at) or at
end

-- Returns the quota, if any, that the job's cost can never fit.
function limits.outgrown(scope, job)
  for i = 1, #(job.cost > 1 and scope.rules.quotas or NONE) do
    local quota = scope.rules.quotas[i]
    if not quota.jobs and job.cost > quota.limit and RANK[job.priority] >= quota.stops then
      return quota
    end
  end
end

-- Spends a cost and a number of jobs. Quotas that differ only in limit or
-- priority share a meter, which the first of them feeds.
function limits.spend(scope, cost, jobs, at, slack)
  local rules, state = scope.rules, scope.state
  if has_rate(rules) then
    state.bucket = bucket.spend(rules, state.bucket, cost, at)
  end
  for i = 1, #(rules.quotas or NONE) do
    local quota = rules.quotas[i]
    if not quota.shared then
      local amount = quota.jobs and jobs or cost
      state.meters[quota.meter] = kind_of(quota).spend(quota, state.meters[quota.meter], amount, at, slack)
    end
  end
end

function limits.refund(scope, cost, jobs, slot, slack)
  local rules, state = scope.rules, scope.state
  if has_rate(rules) then
    bucket.refund(rules, state.bucket, cost, slot)
  end
  for _, quota in ipairs(rules.quotas or NONE) do
    local meter = state.meters[quota.meter]
    if meter and not quota.shared then
      kind_of(quota).refund(quota, meter, quota.jobs and jobs or cost, slot, slack)
    end
  end
end

-- Reports whether it matters to the scope exactly when a job starts.
function limits.timed(scope)
  return has_rate(scope.rules) or scope.rules.quotas or scope.rules.hours or scope.state.brake
end

-- Returns when the scope's state will say no more than having none.
function limits.lapses_at(scope)
  local at = has_rate(scope.rules) and bucket.full_at(scope.rules, scope.state.bucket) or now
  for _, meter in pairs(scope.state.meters) do
    at = max(at, meter.ends)
  end
  return scope.state.brake and max(at, brake.lapses_at(scope)) or at
end

-- Keeps a scope from waiting out a backward step of Redis's clock.
function limits.follow_clock(scope)
  local meter = scope.state.bucket
  if meter and meter.at > now + MAX_HORIZON then
    meter.at, meter.at_frac = split(now)
  end
end
