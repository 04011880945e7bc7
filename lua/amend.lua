-- Cancels, retries or deletes jobs at an operator's word. A job in a state that
-- the action does not apply to is left alone.
--
-- Request  action: "cancel", "retry" or "delete"; ids; only: the one state
--          to act on, if given
-- Returns  each job's state before, or "" if there is no such job
--@include transition
local actions = {}

function actions.cancel(job)
  if PENDING[job.state] then
    transition(job, "cancelled")
  end
end

function actions.retry(job)
  if job.state == "dead" then
    job.failures, job.crashes, job.excused, job.probes, job.ended, job.place = nil, nil, nil, nil, nil, nil
  end
  if job.state == "dead" or job.state == "scheduled" then
    job.due, job.spared = floor(now), batches.dooms(job) or job.spared
    transition(job, "waiting")
  end
end

function actions.delete(job)
  actions.cancel(job) -- so that it is counted as having ended
  if job.state ~= "running" then
    transition(job, "deleted")
  end
end

records.load(request.ids)
local states = {}
for i, id in ipairs(request.ids) do
  local job = records.loaded[id]
  states[i] = job and job.state or ""
  if job and job.state == (request.only or job.state) then
    actions[request.action](job)
  end
end

proceed_when_full()
commit()
return states
