-- What each outcome of an attempt does to its job, and to the brake.
--@include transition
local outcomes = {}

local MAX_CRASHES, LONGEST_ASIDE = 5, 300000

local function run_again(job, report, delay)
  if report.unknown and queue.rules.unknown_is_dead then
    return transition(job, "dead")
  end
  job.due = ceil(now + delay)
  transition(job, delay > 0 and "scheduled" or "waiting")
end

local function braked_scope(job)
  return queue.rules.brakes_tenants and tenants.get(job.tenant) or queue
end

local function use_retry(job, report)
  job.failures = (job.failures or 0) + 1
  if job.failures > (job.retries or queue.rules.retries) then
    transition(job, "dead")
  else
    run_again(job, report, report.delay or 0)
  end
end

-- Runs a job again for free, until the queue's patience with it is at an end.
local function excuse(job, report, delay)
  job.excused = job.excused or floor(now)
  if now - job.excused >= queue.rules.patience then
    return use_retry(job, report)
  end
  run_again(job, report, delay)
end

-- A job that met the provider's trouble keeps its place. A probe steps aside
-- instead, in case the trouble is its own.
local function push_back(job, report, kind)
  if brake.strike(braked_scope(job), job, kind, report.error, report.wait) then
    job.place, job.probes = nil, (job.probes or 0) + 1
    return excuse(job, report, min(LONGEST_ASIDE, 1000 * 2 ^ min(16, job.probes - 1)))
  end
  excuse(job, report, 0)
end

function outcomes.throttled(job, report)
  push_back(job, report, "throttled")
end

function outcomes.broken(job, report)
  push_back(job, report, "broken")
end

function outcomes.deferred(job, report)
  brake.note_inconclusive(braked_scope(job), job)
  excuse(job, report, report.wait)
end

function outcomes.done(job)
  brake.note_success(braked_scope(job), job)
  transition(job, "done")
end

function outcomes.revoked(job)
  brake.note_inconclusive(braked_scope(job), job)
  transition(job, "cancelled")
end

function outcomes.permanent(job)
  brake.note_inconclusive(braked_scope(job), job)
  transition(job, "dead")
end

function outcomes.failed(job, report)
  local scope = braked_scope(job)
  if brake.note_failure(scope, job) then
    push_back(job, report, "failing")
  else
    use_retry(job, report)
  end
end

function outcomes.interrupted(job, report)
  run_again(job, report, 0)
end

-- Jobs that were lost together twice come back apart, so that one which kills
-- its worker does not take the others with it.
function outcomes.crashed(job, report)
  job.crashes = (job.crashes or 0) + 1
  if job.crashes >= MAX_CRASHES then
    transition(job, "dead")
  else
    run_again(job, report, job.crashes > 2 and (job.seq * 7919) % 60000 or 0)
  end
end
