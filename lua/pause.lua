-- Pauses or resumes the queue, or one tenant. Running jobs go on.
--
-- Request  paused; tenant, unless the queue is meant
-- Returns  "ok"
--@include transition
local scope = queue
if request.tenant then
  scope = tenants.get(request.tenant)
  scope.recheck = true
  tenants.touch(scope)
end
scope.state.paused = request.paused or nil

proceed_when_full()
wake_workers()
commit()
return "ok"
