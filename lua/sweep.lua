-- Does what time alone brings about: takes back lapsed leases, expires jobs, and
-- moves those that are due into their lanes. It also clears up after batches. It
-- goes on while a queue is paused.
--
-- Request  lapsed_by: leases that ended by this time are taken back
-- Returns  now and when to sweep again (both in µs), and the leases taken back
--@include settle
local state, steps = queue.state, STEPS

-- Calls `act` on the jobs of an index that are due by a time. Returns how many
-- there were.
local function each_due(index, by, was, act)
  if steps == 0 then
    return 0
  end
  local ids = redis.call("ZRANGEBYSCORE", prefix .. index, "-inf", int(floor(by)), "LIMIT", "0", int(steps))
  steps = steps - #ids
  for i, member in ipairs(ids) do
    ids[i] = records.id_of(index, member)
  end
  records.load(ids)
  for _, id in ipairs(ids) do
    local job = records.loaded[id]
    if job and was[job.state] then
      act(job)
    end
  end
  return #ids
end

-- Goes on through a cancelled batch's members, until a whole pass finds none to
-- cancel.
local function clear_up(batch)
  local progress = batch.state
  local scanned = redis.call("SSCAN", prefix .. "members:" .. batch.name, progress.cursor, "COUNT", int(STEPS / 2))
  records.load(scanned[2])
  for _, id in ipairs(scanned[2]) do
    local job = records.loaded[id]
    if job and PENDING[job.state] and job.batch == batch.name and batches.dooms(job) then
      transition(job, "cancelled")
      progress.found = true
    end
  end
  progress.cursor = scanned[1]
  if progress.waiting + progress.scheduled == 0 or (progress.cursor == "0" and not progress.found) then
    progress.cursor = nil
  elseif progress.cursor == "0" then
    progress.found = nil
  end
  batches.touch(batch)
end

proceed_when_full()

local lapsed = 0
if state.running > 0 then
  lapsed = each_due("running", min(now, request.lapsed_by), { running = true }, function(job)
    settle.apply(job, { outcome = "crashed", error = "its worker stopped answering", unknown = true })
    wake_workers()
  end)
end

each_due("expiring", now, PENDING, function(job)
  transition(job, "expired")
end)

if state.due <= now then
  each_due("scheduled", now, PENDING, function(job)
    transition(job, "waiting")
  end)
  records.save()
  state.due = tonumber(redis.call("ZRANGE", prefix .. "scheduled", "0", "0", "WITHSCORES")[2] or FOREVER)
end

if queue.rules.brakes_tenants then
  local lapsed_holds = redis.call("ZRANGEBYSCORE", prefix .. "held", "-inf", int(floor(now)), "LIMIT", "0", int(STEPS))
  call_with("ZREM", prefix .. "held", lapsed_holds)
end

if (state.batches or 0) > 0 and steps > 0 then
  local name = redis.call("ZRANGEBYSCORE", prefix .. "batches", "-inf", int(floor(now)), "LIMIT", "0", "1")[1]
  if name and batches.get(name).state.cursor then
    clear_up(batches.get(name))
  elseif name then
    batches.forget(name)
  end
  steps = name and 0 or steps
end

commit()
return { floor(now * 1000), steps == 0 and floor(now * 1000) or state.due * 1000, lapsed }
