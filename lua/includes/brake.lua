-- How a scope backs off when the provider pushes back: a hold, then a fraction
-- of the rate that climbs back. While the circuit is open, every start renews
-- the hold, so only probes go out.
--
-- state.brake  {factor, from: the share of the rate at that time; next_slot,
--               next_frac; hold: until when; kind, reason; since: the last strike;
--               strikes: since the last success; open; blames: the one tenant whose
--               jobs failed; spared: another's is the probe}
-- state.run    {length, tenant}: jobs that have failed with no success between
--@include queue
local brake = {}

local WARM_START, SLOWEST = 1 / 8, 1 / 256
local FAILURES_TO_OPEN, STRIKES_TO_OPEN, LONGEST_PAUSE = 10, 4, 15000

-- A scope with no rate is taken to have had 100/s, and is free again at 100,000/s.
local NOMINAL_RATE, NOMINAL_CEILING = 0.1, 1000

-- Returns the rate that the factor applies to, the factor that ends the brake,
-- and the time in which the factor doubles.
local function terms(scope)
  local rules = has_rate(scope.rules) and scope.rules or queue.rules
  local rate = has_rate(rules) and rules.rate or NOMINAL_RATE
  local warm_up = queue.rules.warm_up
  return rate, has_rate(rules) and 1 or NOMINAL_CEILING, warm_up and warm_up / 3 or max(10000, 10 / rate)
end

function brake.factor(scope, at)
  local state, _, ceiling, doubling = scope.state.brake, terms(scope)
  return min(ceiling, state.factor * 2 ^ min(32, max(0, at - state.from) / doubling))
end

function brake.rate(scope, at)
  return terms(scope) * brake.factor(scope, at)
end

function brake.lapses_at(scope)
  local state, _, ceiling, doubling = scope.state.brake, terms(scope)
  return max(state.from, state.hold) + doubling * math.log(ceiling / min(state.factor, state.open and WARM_START or ceiling)) / math.log(2)
end

function brake.earliest(scope, job, at)
  local state = scope.state.brake
  if state.blames and state.blames ~= job.tenant then
    return at -- one tenant's failures say nothing of another's jobs
  end
  return max(at, state.hold, state.next_slot + state.next_frac)
end

local function pause(strikes)
  return min(LONGEST_PAUSE, 1000 * 2 ^ min(8, strikes - 1))
end

local function engage(scope, factor, from)
  scope.state.brake = scope.state.brake
    or { factor = factor, from = floor(from), next_slot = 0, next_frac = 0, hold = 0, since = 0, strikes = 0, kind = "warm_up" }
  return scope.state.brake
end

function brake.spend(scope, job, at)
  if not (queue.rules.warm_up or scope.state.brake) then
    return
  end
  local rate, ceiling, doubling = terms(scope)
  if queue.rules.warm_up then
    if at - (scope.state.active or 0) > max(queue.rules.warm_up, 2 * job.cost / rate) then
      engage(scope, WARM_START, at)
    end
    scope.state.active = floor(at)
  end
  local state = scope.state.brake
  if state and state.open then
    state.hold = ceil(at + pause(state.strikes + 1))
    state.spared = state.blames ~= job.tenant and state.blames or nil
    state.blames = state.blames == job.tenant and state.blames or nil
  elseif state and brake.factor(scope, at) >= ceiling then
    scope.state.brake = nil
  elseif state then
    state.next_slot, state.next_frac = split(at + min(job.cost / brake.rate(scope, at), job.cost / rate + doubling))
  end
end

-- Reports whether the job started after the scope's last strike. Jobs that were in
-- flight together all bring the same news, which must count once.
local function is_news(state, job)
  return floor(job.slot) > state.since
end

-- Holds the scope, for `wait` if the provider named one. Returns whether the job
-- was a probe.
function brake.strike(scope, job, kind, reason, wait)
  local state = engage(scope, 1, now)
  local probe = state.open and is_news(state, job)
  if is_news(state, job) then
    state.factor = max(SLOWEST, brake.factor(scope, now) / (kind == "throttled" and 2 or 1))
    state.strikes, state.since = state.strikes + 1, floor(max(now, queue.state.slot))
    state.hold = probe and 0 or state.hold -- the pause after a probe counts from its answer
  end
  state.hold = max(state.hold, ceil(now + (wait or pause(state.strikes))))
  state.from, state.kind, state.reason = state.hold, kind, reason
  state.open = state.open or kind ~= "throttled" or state.strikes >= STRIKES_TO_OPEN or nil
  state.blames = kind == "failing" and scope == queue and scope.state.run and scope.state.run.tenant or nil
  scope.recheck = true
  return probe
end

-- Counts an ordinary failure. Returns whether the circuit is open, so that the
-- failure is the provider's rather than the job's.
function brake.note_failure(scope, job)
  local run = scope.state.run or { length = 0, tenant = job.tenant }
  scope.state.run = run
  run.tenant = run.tenant == job.tenant and run.tenant or nil
  run.length = run.length + (job.failures and 0 or 1) -- one job failing often is no run
  return run.length > FAILURES_TO_OPEN or (scope.state.brake and scope.state.brake.open)
end

function brake.note_success(scope, job)
  local state = scope.state.brake
  scope.state.run = nil
  if not state or state.strikes == 0 then
    return
  elseif state.kind == "failing" and (state.spared or not is_news(state, job)) then
    scope.state.brake = nil -- the provider was up all along
  elseif is_news(state, job) then
    if state.open then
      state.factor, state.from, state.hold = min(state.factor, WARM_START), floor(now), 0
    end
    state.strikes, state.open, state.blames = 0, nil, nil
  end
  scope.recheck = true
end

-- A probe that proves nothing either way makes room for the next.
function brake.note_inconclusive(scope, job)
  local state = scope.state.brake
  if state and state.open and is_news(state, job) then
    state.hold, scope.recheck = 0, true
  end
end
