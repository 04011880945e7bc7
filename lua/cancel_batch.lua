-- Cancels every job that a batch has now and that has yet to start. The sweep
-- clears them away: see includes/batches.lua.
--
-- Request  batch
-- Returns  1, or 0 if there is no such batch
--@include transition
local batch = batches.get(request.batch)
if not batch.state then
  return 0
end
batch.state.cancelled_through, batch.state.cursor, batch.state.found = queue.state.seq, "0", nil
batches.touch(batch)

proceed_when_full()
commit()
return 1
