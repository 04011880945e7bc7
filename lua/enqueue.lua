-- Stores new jobs. An id that is already known changes nothing, which also makes
-- the script safe to run twice.
--
-- Request  replicated: a WAIT follows
-- ARGV[3…] for each job: id, type, tenant, sum, store.Options as JSON or "", body
-- Returns  for each job, "" if it was stored, or as JSON {reason, tenant: whether
--          the limit is the tenant's, limit, retry_after}
-- Fails    OOM, having written nothing, if Redis is full
--@include transition
local key_meters = {}

local function judge_known(job, known)
  local same = job.tenant == known.tenant and (job.sum == known.sum or (job.batch and job.batch == known.batch))
  if same and known.state == "running" and batches.dooms(known) then
    records.touch(known)
    known.spared = true -- its sender now counts on it, so it keeps its retries
  end
  return { reason = same and "repeat" or "conflict" }
end

local function judge_scope(scope, job)
  local rules, state, quota = scope.rules, scope.state, limits.outgrown(scope, job)
  if quota then
    return { reason = "cost", tenant = scope ~= queue, limit = quota.name }
  elseif rules.max_backlog and state.waiting + state.scheduled >= rules.max_backlog then
    local pace = has_rate(rules) and rules or queue.rules
    local one_job = has_rate(pace) and ceil(1 / pace.rate) or 0
    return { reason = "backlog", tenant = scope ~= queue, limit = int(rules.max_backlog), retry_after = max(1000, one_job) }
  end
end

-- Spends from every per_key limit or, refusing, from none.
local function judge_key(key)
  if not key_meters[key] then
    key_meters[key] = cjson.decode(redis.call("GET", prefix .. "key:" .. key) or "{}")
  end
  local meters, opens, limit = key_meters[key], now, nil
  for _, rule in ipairs(queue.rules.per_key) do
    local time = rolling.earliest(rule, meters[rule.meter], 1, now)
    if time > opens then
      opens, limit = time, rule.name
    end
  end
  if limit then
    return { reason = "per_key", limit = limit, retry_after = ceil(opens - now) }
  end
  for _, rule in ipairs(queue.rules.per_key) do
    if not rule.shared then
      meters[rule.meter] = rolling.spend(rule, meters[rule.meter], 1, now, 0)
    end
  end
end

local function judge(job)
  local known = records.loaded[job.id]
  if known and PENDING[known.state] and batches.dooms(known) then
    transition(known, "cancelled")
  end
  if known and known.state ~= "cancelled" then
    return judge_known(job, known)
  elseif not known and job.batch and batches.knows(job) then
    return { reason = "repeat" }
  elseif not job.type then
    return { reason = "type" }
  end
  return judge_scope(queue, job)
    or judge_scope(tenants.get(job.tenant), job)
    or (job.key and queue.rules.per_key and judge_key(job.key))
end

local function accept(job)
  queue.state.seq = queue.state.seq + 1
  job.seq, job.at = queue.state.seq, floor(now)
  if job.delay or job.due then
    local due = job.due or ceil(now + job.delay)
    job.due = due > now and due or nil
  end
  if job.ttl then
    job.expires = ceil(now + job.ttl)
  end
  local cancelled = records.loaded[job.id]
  if cancelled and job.batch and job.batch == cancelled.batch then
    batches.count(cancelled, "cancelled", "replaced")
  end
  records.loaded[job.id] = job
  transition(job, job.due and "scheduled" or "waiting")
end

local jobs, ids, names, bodies, verdicts = {}, {}, {}, {}, {}
for i = 1, (#ARGV - 2) / 6 do
  local id, kind, tenant, sum, options = unpack(ARGV, 6 * i - 3, 6 * i + 1)
  ids[i], names[i] = id, tenant
  jobs[i] = {
    id = id, type = kind ~= "" and kind or queue.rules.type, tenant = tenant, sum = sum,
    priority = "normal", cost = 1, attempts = 0, seq = 0, at = 0,
  }
  if options ~= "" then
    codec.merge(jobs[i], cjson.decode(options))
  end
end
records.load(ids)
tenants.fetch(names)

for i, job in ipairs(jobs) do
  local verdict = judge(job)
  verdicts[i] = verdict and cjson.encode(verdict) or ""
  if not verdict then
    accept(job)
    append(bodies, body_key(job), ARGV[6 * i + 2])
  end
end

if #bodies > 0 then
  redis.call("MSET", unpack(bodies)) -- the first write, and so the one that a full Redis refuses
  for key, meters in pairs(key_meters) do
    local lapses_at = limits.lapses_at({ rules = NONE, state = { meters = meters } })
    redis.call("SET", prefix .. "key:" .. key, cjson.encode(meters), "PX", int(max(1, ceil(lapses_at - now))))
  end
end
if #records.changed > 0 then
  commit()
end
if request.replicated then -- WAIT covers only what this connection wrote, and a repeat wrote nothing
  proceed_when_full()
  redis.call("HSET", KEYS[1], "awaited", int(now))
end
return verdicts
