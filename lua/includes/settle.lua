-- Takes a running job back from its worker, and corrects what it spent.
--@include outcomes
local settle = {}

local MAX_HISTORY = 10

local function record_failure(job, outcome, message, unknown)
  job.history = job.history or {}
  table.insert(job.history, { at = floor(job.slot or now), outcome = outcome, error = message, unknown = unknown })
  if #job.history > MAX_HISTORY then
    table.remove(job.history, 1)
  end
end

-- Tells which rules a grant was spent under. Both numbers only ever rise.
local function terms_of(tenant)
  return queue.rules.version + (tenant.state.revision or 0)
end

-- Corrects what a grant spent. Other rules may have other meters, which the
-- grant never fed, so a policy change forfeits a refund.
local function correct(job, cost, jobs)
  local tenant = tenants.get(job.tenant)
  turns.charge(tenant, job.priority, cost)
  for _, scope in ipairs({ queue, tenant }) do
    if cost > 0 then
      limits.spend(scope, cost, jobs, max(now, queue.state.slot + queue.state.slot_frac), 0)
    elseif job.terms == terms_of(tenant) then
      limits.refund(scope, -cost, -jobs, job.slot, job.slack)
    end
  end
end

-- report: {outcome, error, unknown, delay: before a retry, wait: named by the
-- provider, cost, result}
function settle.apply(job, report)
  if report.outcome == "returned" then
    correct(job, -job.cost, -1)
    brake.note_inconclusive(braked_scope(job), job)
    job.attempts, job.slot = job.attempts - 1, nil
    return transition(job, "waiting")
  end
  queue.state.started = queue.state.started + (report.cost or job.cost) -- only now is it known to have started
  if report.cost and report.cost ~= job.cost then
    correct(job, report.cost - job.cost, 0)
  end
  if report.error then
    record_failure(job, report.outcome, report.error, report.unknown)
  end
  job.result = report.result or job.result
  outcomes[report.outcome](job, report)
end

-- Settles the reports whose leases still hold. Returns each job's new state, or
-- "lost".
function settle.all(reports)
  local ids, states = {}, {}
  for i, report in ipairs(reports) do
    ids[i] = report.id
  end
  records.load(ids)
  local names = {}
  for _, id in ipairs(ids) do
    names[#names + 1] = records.loaded[id] and records.loaded[id].tenant or nil
  end
  tenants.fetch(names)
  for i, report in ipairs(reports) do
    local job = records.loaded[report.id]
    states[i] = "lost"
    if job and job.lease == report.lease then
      if report.ran then
        local mean = queue.state.run_time or report.ran
        queue.state.run_time = mean + (report.ran - mean) / 32
      end
      settle.apply(job, report)
      states[i] = job.state
    end
  end
  return states
end
