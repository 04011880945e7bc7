-- Batches: jobs that are counted, remembered and cancelled together.
--
-- batch:<name>    {the counts by state; at; last: the newest job's id; tenant and
--                  priority, while all share them; cancelled_through: a sequence
--                  number; cursor and found, while a cancellation is cleared up}
-- members:<name>  the ids that it knows, which outlive their records
-- batches         names, scored by when the sweep has work to do for them
--@include queue
local batches = { loaded = {}, changed = {} }

local BATCH_RETENTION = 86400000

function batches.get(name)
  local batch = batches.loaded[name]
  if not batch then
    local text = redis.call("GET", prefix .. "batch:" .. name)
    batch = { name = name, state = text and cjson.decode(text) or nil, joined = {}, left = {} }
    batches.loaded[name] = batch
  end
  return batch
end

function batches.touch(batch)
  if not batch.changed then
    batch.changed = true
    batches.changed[#batches.changed + 1] = batch
  end
end

function batches.knows(job)
  return batches.get(job.batch).state and redis.call("SISMEMBER", prefix .. "members:" .. job.batch, job.id) == 1
end

-- A cancellation takes effect in one step, however many jobs it covers. They are
-- cancelled one by one as a claim, an enqueue or the sweep comes upon them.
function batches.dooms(job)
  local state = job.batch and batches.get(job.batch).state
  return state and job.seq <= state.cancelled_through and not job.spared
end

local function join(batch, job)
  if not batch.state then
    queue.state.batches = (queue.state.batches or 0) + 1
    batch.state = {
      waiting = 0, scheduled = 0, running = 0, dead = 0, done = 0, expired = 0, cancelled = 0,
      at = floor(now), tenant = job.tenant, priority = job.priority, cancelled_through = 0,
    }
  end
  local state = batch.state
  state.last = job.id
  state.tenant = state.tenant == job.tenant and state.tenant or nil
  state.priority = state.priority == job.priority and state.priority or nil
  batch.joined[#batch.joined + 1] = job.id
end

-- Unlike a queue's, these counts are all current: each id is in one of them.
function batches.count(job, from, to)
  local batch = batches.get(job.batch)
  if not from then
    join(batch, job)
  end
  local state = batch.state
  if not state then
    return -- the record has outlived its batch
  end
  if from then
    state[from] = max(0, state[from] - 1)
  end
  if state[to] then
    state[to] = state[to] + 1
  end
  if to == "cancelled" or to == "deleted" then
    batch.left[#batch.left + 1] = job.id
  end
  batches.touch(batch)
end

local function next_sweep(state)
  if state.cursor then
    return 0
  elseif state.waiting + state.scheduled + state.running + state.dead > 0 then
    return FOREVER + state.at -- never, and in order of age
  end
  return ceil(now + BATCH_RETENTION)
end

function batches.save()
  for _, batch in ipairs(batches.changed) do
    call_with("SREM", prefix .. "members:" .. batch.name, batch.left) -- first, as an id may be used again at once
    call_with("SADD", prefix .. "members:" .. batch.name, batch.joined)
    redis.call("SET", prefix .. "batch:" .. batch.name, cjson.encode(batch.state))
    redis.call("ZADD", prefix .. "batches", int(next_sweep(batch.state)), batch.name)
  end
end

function batches.forget(name)
  redis.call("UNLINK", prefix .. "batch:" .. name, prefix .. "members:" .. name)
  redis.call("ZREM", prefix .. "batches", name)
  queue.state.batches = queue.state.batches - 1
end
