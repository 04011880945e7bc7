-- Job records, each read once per script and written once at its end, together
-- with the indexes that follow from its state. The payload is a key of its own,
-- which no script looks into. internal/store/record.go lists the fields.
--@include queue
local records = { loaded = {}, changed = {}, was = {}, encoded = {} }

local FINISHED = { done = true, expired = true, cancelled = true }
local PENDING = { scheduled = true, waiting = true }
local INDEXED_BY = { scheduled = "due", running = "deadline", dead = "ended" }
local LAST_RECENT = "999"

local function body_key(job)
  return prefix .. "body:" .. int(job.seq)
end

function records.fill(job)
  job.priority, job.cost, job.tenant = job.priority or "normal", job.cost or 1, job.tenant or ""
end

-- Reads the records that are not yet in records.loaded. A missing one is false.
function records.load(ids)
  local keys = {}
  for i, id in ipairs(ids) do
    keys[i] = prefix .. "job:" .. id
  end
  for i, text in ipairs(#keys > 0 and redis.call("MGET", unpack(keys)) or keys) do
    local id = ids[i]
    if records.loaded[id] == nil then
      records.loaded[id] = false
      if text then
        local job = cjson.decode(text)
        job.id, records.loaded[id] = id, job
        records.fill(job)
      end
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

-- Leaves out what the key and the defaults already say: waiting jobs are many.
function records.encode(job)
  local id, priority, cost = job.id, job.priority, job.cost
  job.id, job.priority, job.cost = nil, priority ~= "normal" and priority or nil, cost ~= 1 and cost or nil
  local text = cjson.encode(job)
  job.id, job.priority, job.cost = id, priority, cost
  return text
end

local function append(lists, name, first, second)
  local list = lists[name] or {}
  lists[name] = list
  list[#list + 1] = first
  list[#list + 1] = second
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
  local kept, dropped, added, removed, recent, longest = {}, {}, {}, {}, {}, 0
  for _, job in ipairs(records.changed) do
    local id, state, was = job.id, job.state, records.was[job]
    if INDEXED_BY[was] then
      append(removed, was, index_member(was, job))
    end
    if INDEXED_BY[state] then
      append(added, state, int(job[INDEXED_BY[state]]), index_member(state, job))
    end
    if job.expires and PENDING[state] then
      append(added, "expiring", int(job.expires), id)
    elseif job.expires then
      append(removed, "expiring", id)
    end

    local key, text = prefix .. "job:" .. id, records.encode(job)
    records.encoded[id] = text
    if state == "deleted" then
      dropped[#dropped + 1] = key
      dropped[#dropped + 1] = body_key(job)
    elseif FINISHED[state] then
      local retention = queue.rules.retention or (job.named and 86400000 or 600000)
      redis.call("SET", key, text, "PX", int(retention))
      dropped[#dropped + 1] = body_key(job)
      append(recent, state, id)
      longest = max(longest, retention)
    else
      kept[#kept + 1] = key
      kept[#kept + 1] = text
    end
  end

  if #kept > 0 then
    redis.call("MSET", unpack(kept))
  end
  if #dropped > 0 then
    redis.call("DEL", unpack(dropped))
  end
  for index, ids in pairs(removed) do
    call_with("ZREM", prefix .. index, ids)
  end
  for index, members in pairs(added) do
    call_with("ZADD", prefix .. index, members)
  end
  for state, ids in pairs(recent) do
    call_with("LPUSH", prefix .. state, ids)
    redis.call("LTRIM", prefix .. state, "0", LAST_RECENT)
    redis.call("PEXPIRE", prefix .. state, int(longest))
  end
  records.changed, records.was = {}, {}
end
