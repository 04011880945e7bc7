-- The one place where a job's state changes, and the counts with it. Changes
-- gather in memory until commit(), which every writing script calls last.
--@include batches
--@include lanes
--@include turns
local function count(scope, job, state, change)
  local counts = scope.state
  if counts[state] then -- only the queue keeps lifetime totals
    counts[state] = counts[state] + change
  end
  if state == "waiting" then
    local lane = lane_of(scope, job.priority)
    lane.jobs, lane.cost = lane.jobs + change, lane.cost + change * job.cost
  end
end

local function transition(job, to)
  local tenant, from = tenants.get(job.tenant), job.state
  records.touch(job)
  tenants.touch(tenant)
  if from and not FINISHED[from] then
    count(queue, job, from, -1)
    count(tenant, job, from, -1)
  end
  count(queue, job, to, 1)
  count(tenant, job, to, 1)
  if job.batch then
    batches.count(job, from, to)
  end
  job.state = to

  if from == "running" then
    job.lease, job.slack, job.terms = nil, nil, nil
    tenant.recheck = tenant.recheck or tenant.state.blocked_by == "concurrency"
  elseif from == "waiting" and to ~= "running" then
    lanes.abandon(tenant, job)
    tenant.recheck = true -- its next job may be a cheaper one
  end

  if to == "waiting" and job.place then -- it has waited before, and keeps its place
    lanes.push_front(tenant, job)
    tenant.recheck = true
  elseif to == "waiting" then
    lanes.push(tenant, job)
  elseif to == "scheduled" and job.due < queue.state.due then
    queue.state.due = job.due
    wake_workers()
  elseif to == "dead" or FINISHED[to] then
    job.ended, job.due = floor(now), nil
  end
end

-- Brings the lanes and the turns in Redis up to date with the transitions.
local function arrange()
  lanes.save()
  for _, tenant in ipairs(tenants.changed) do
    turns.place(tenant)
  end
end

local function commit()
  arrange()
  ready.save()
  records.save()
  tenants.save()
  batches.save()
  save_queue()
end
