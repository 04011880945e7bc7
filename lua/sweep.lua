-- Does what time alone brings about: takes back lapsed leases, expires jobs, and
-- moves those that are due into their lanes. It goes on while a queue is paused.
--
-- Request  empty
-- Returns  now and when to sweep again (both in µs), and the leases taken back
--@include settle
local state, steps = queue.state, STEPS

-- Calls `act` on the jobs of an index whose time has come. Returns how many
-- there were.
local function each_due(index, was, act)
  if steps == 0 then
    return 0
  end
  local ids = redis.call("ZRANGEBYSCORE", prefix .. index, "-inf", int(floor(now)), "LIMIT", "0", int(steps))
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

proceed_when_full()

local lapsed = 0
if state.running > 0 then
  lapsed = each_due("running", { running = true }, function(job)
    settle.apply(job, { outcome = "crashed", error = "its worker stopped answering", unknown = true })
    wake_workers()
  end)
end

each_due("expiring", PENDING, function(job)
  transition(job, "expired")
end)

if state.due <= now then
  each_due("scheduled", PENDING, function(job)
    transition(job, "waiting")
  end)
  records.save()
  state.due = tonumber(redis.call("ZRANGE", prefix .. "scheduled", "0", "0", "WITHSCORES")[2] or FOREVER)
end

if queue.rules.brakes_tenants then
  local lapsed_holds = redis.call("ZRANGEBYSCORE", prefix .. "held", "-inf", int(floor(now)), "LIMIT", "0", int(STEPS))
  call_with("ZREM", prefix .. "held", lapsed_holds)
end

commit()
return { floor(now * 1000), steps == 0 and floor(now * 1000) or state.due * 1000, lapsed }
