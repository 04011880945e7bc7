-- Pauses or resumes the queue, or one tenant. Running jobs go on.
--
-- Request  paused; tenant, unless the queue is meant
-- Returns  "ok"
--@include transition
tenants.or_queue(request.tenant).state.paused = request.paused or nil

proceed_when_full()
wake_workers()
commit()
return "ok"
