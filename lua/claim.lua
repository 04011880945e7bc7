-- One round of a worker: settles the attempts that have ended, then leases the
-- next jobs, each with the slot at which it may start.
--
-- Request  worker, sequence  a repeated pair replays its grants
--          reports           [{id, lease, ...}], as includes/settle.lua takes them
--          want              the most jobs to grant
--          lead, horizon     slots fall between these, counted from now
--          slack             how late after its slot a job may start
--          lease             how long a grant holds unless renewed
-- Returns  now, when to claim again, when a scheduled job is due (all in µs),
--          the default timeout, whether slots bind (0 or 1), whether this is a
--          replay (0 or 1), the state that each report led to, and the grants
--          as id, record, body, id, ...
--@include pick
local MAX_REPLY_KIB, MAX_LANES = 2048, 48 -- a tenant costs as much time as a job

local state, slack = queue.state, request.slack
local lease, claim_key = request.worker .. ":" .. int(request.sequence), prefix .. "claim:" .. request.worker
local granted, timed = {}, limits.timed(queue)

local function grant(job, slot)
  local tenant = tenants.get(job.tenant)
  limits.spend(queue, job.cost, 1, slot, slack)
  limits.spend(tenant, job.cost, 1, slot, slack)
  brake.spend(braked_scope(job), job, slot)
  lanes.pop(tenant, job.priority)
  transition(job, "running")
  turns.take(tenant, job)
  job.lease, job.deadline, job.slack, job.terms = lease, ceil(slot + request.lease), slack, terms_of(tenant)
  job.slot, job.attempts = slot, job.attempts + 1
  state.slot, state.slot_frac = split(slot)
  granted[#granted + 1] = job.id
  timed = timed or limits.timed(tenant)
end

-- Returns when to claim again.
local function grant_all()
  local slot, size = max(now + request.lead, state.slot + state.slot_frac), 0
  while state.waiting > 0 do
    if #granted == request.want or size >= MAX_REPLY_KIB or #lanes.order >= MAX_LANES then
      wake_workers() -- another may have room
      return now
    end
    local job, paced
    slot, job, paced = pick.next(slot, now + request.horizon, slack)
    if not job then
      -- This worker will be back, so the others need no waking. While the pace
      -- is what stops it, neither does new work.
      queue.wake, state.hungry = nil, not paced or nil
      return slot
    end
    grant(job, slot)
    size = size + (job.kib or 0)
  end
  queue.wake, state.hungry = nil, true
  return FOREVER
end

local function replay(ids)
  records.load(ids)
  for _, id in ipairs(ids) do
    local job = records.loaded[id]
    if job and job.lease == lease then
      granted[#granted + 1], timed = id, true
    end
  end
end

proceed_when_full()
if state.slot > now + MAX_HORIZON then
  state.slot, state.slot_frac = split(now)
  limits.follow_clock(queue)
  turns.begin_era()
end

local settled = settle.all(request.reports or NONE)
arrange()

local last, again_at = redis.call("GET", claim_key), now
last = last and cjson.decode(last)
local replayed = last and last.sequence >= request.sequence
if replayed then
  replay(last.ids)
else
  lanes.stride = max(1, min(request.want, floor((state.stride or 1) + 0.75)))
  again_at = grant_all()
  lanes.note_stride(#granted)
  again_at = pick.finish() and now or again_at
  redis.call("SET", claim_key, cjson.encode({ sequence = request.sequence, ids = granted }), "PX", int(4 * request.lease))
end
commit()

local keys, grants = {}, {}
for i, id in ipairs(granted) do
  keys[i] = body_key(records.loaded[id])
end
for i, body in ipairs(#keys > 0 and redis.call("MGET", unpack(keys)) or keys) do
  local id = granted[i]
  grants[3 * i - 2], grants[3 * i - 1], grants[3 * i] = id, records.encoded[id] or codec.encode(records.loaded[id]), body
end
return {
  floor(now * 1000), floor(again_at * 1000), state.due * 1000,
  queue.rules.timeout, timed and 1 or 0, replayed and 1 or 0, settled, grants,
}
