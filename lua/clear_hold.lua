-- Releases the brake of the queue, or of one tenant, at an operator's word.
--
-- Request  tenant, unless the queue is meant
-- Returns  "ok"
--@include transition
local scope = tenants.or_queue(request.tenant)
scope.state.brake, scope.state.run = nil, nil

proceed_when_full()
wake_workers()
commit()
return "ok"
