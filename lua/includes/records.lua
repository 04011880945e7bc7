-- Job records, each read once per script and written once at its end, together
-- with the indexes that follow from its state. The payload is a key of its own,
-- which no script looks into.
--@include queue
--@include codec
local records = { keys = {}, loaded = {}, changed = {}, was = {}, encoded = {} }

local FINISHED = { done = true, expired = true, cancelled = true }
local PENDING = { scheduled = true, waiting = true }
local INDEXED_BY = { scheduled = "due", running = "deadline", dead = "ended" }
local RECENT = 1000

local function body_key(job)
  return prefix .. "body:" .. int(job.seq)
end

-- Reads the records that are not yet in records.loaded. A missing one is false.
function records.load(ids)
  local keys = {}
  for i, id in ipairs(ids) do
    keys[i] = prefix .. "job:" .. id
    records.keys[id] = keys[i]
  end
  for i, text in ipairs(#keys > 0 and redis.call("MGET", unpack(keys)) or keys) do
    local id = ids[i]
    if records.loaded[id] == nil then
      records.loaded[id] = text and codec.decode(id, text)
    end
  end
end

-- Call this before a job's state changes.
function records.touch(job)
  if records.was[job] == nil then
    records.was[job] = job.state or "new"
    records.changed[#records.changed + 1] = job
  end
end

-- Redis orders equal scores by member, and jobs due together must keep their
-- enqueue order.
local SEQ_DIGITS = 14
local function index_member(index, job)
  return index == "scheduled" and string.format("%014d", job.seq) .. job.id or job.id
end

function records.id_of(index, member)
  return index == "scheduled" and string.sub(member, SEQ_DIGITS + 1) or member
end

function records.save()
  local retention, named_retention = int(queue.rules.retention or 600000), int(queue.rules.retention or 86400000)
  local kept, dropped, added, removed, recent = {}, {}, {}, {}, {}
  for _, job in ipairs(records.changed) do
    local id, state, was = job.id, job.state, records.was[job]
    if INDEXED_BY[was] and was ~= state then
      append_to(removed, was, index_member(was, job))
    end
    if INDEXED_BY[state] and job[INDEXED_BY[state]] then -- a deadline is only in its index
      append_to(added, state, int(job[INDEXED_BY[state]]), index_member(state, job))
    end
    if job.expires and PENDING[state] then
      append_to(added, "expiring", int(job.expires), id)
    elseif job.expires then
      append_to(removed, "expiring", id)
    end

    local key, text = records.keys[id], codec.encode(job)
    records.encoded[id] = text
    if state == "deleted" then
      append(dropped, key, body_key(job))
    elseif FINISHED[state] then
      redis.call("SET", key, text, "PX", job.named and named_retention or retention)
      dropped[#dropped + 1] = body_key(job)
      append_to(recent, state, id)
    else
      append(kept, key, text)
    end
  end

  if #kept > 0 then
    redis.call("MSET", unpack(kept))
  end
  if #dropped > 0 then
    redis.call("DEL", unpack(dropped))
  end
  call_with_each("ZREM", removed)
  call_with_each("ZADD", added)
  for state, ids in pairs(recent) do
    if call_with("LPUSH", prefix .. state, ids) > RECENT then
      redis.call("LTRIM", prefix .. state, "0", int(RECENT - 1))
    end
    redis.call("PEXPIRE", prefix .. state, named_retention)
  end
  records.changed, records.was = {}, {}
end
