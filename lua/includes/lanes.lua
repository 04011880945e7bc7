-- Lanes: one Redis list of "<seq>:<id>" per priority and tenant. A job that is
-- cancelled or expires leaves its entry behind, to be dropped at the head; the
-- sequence number keeps such an entry from running a reused id.
--@include records
local lanes = { open = {}, order = {}, reorder_steps = 2 * STEPS, ahead_steps = 2 * STEPS }

local function lane_key(tenant, priority)
  return prefix .. "lane:" .. priority .. ":" .. tenant.name
end

-- Returns this script's view of a list: entries read, taken and still to write.
local function open_lane(tenant, priority)
  local totals = lane_of(tenant, priority)
  local list = lanes.open[totals]
  if not list then
    list = { key = lane_key(tenant, priority), totals = totals, seqs = {}, ids = {}, taken = 0, back = {}, front = {} }
    lanes.open[totals] = list
    lanes.order[#lanes.order + 1] = list
  end
  return list
end

local function seq_of(entry)
  return tonumber(string.match(entry, "^%d+"))
end

function lanes.push(tenant, job)
  local list = open_lane(tenant, job.priority)
  list.totals.pushed = list.totals.pushed + 1
  job.place = list.totals.pushed
  list.back[#list.back + 1] = int(job.seq) .. ":" .. job.id
end

function lanes.push_front(tenant, job)
  local list = open_lane(tenant, job.priority)
  list.front[#list.front + 1] = int(job.seq) .. ":" .. job.id
end

-- Has lanes.save drop the list if it now holds only stale entries.
function lanes.abandon(tenant, job)
  open_lane(tenant, job.priority)
end

-- Returns the first entry's job, or false if the entry is stale. It reads as far
-- ahead as recent claims took from a lane, and then on by doubling.
function lanes.peek(tenant, priority)
  local list = open_lane(tenant, priority)
  local read = #list.ids
  if list.taken == read then
    local ids, stride = {}, lanes.stride or 1
    local ahead = min(lanes.ahead_steps, read == 0 and stride - 1 or max(0, min(31, read - stride)))
    lanes.ahead_steps = lanes.ahead_steps - ahead
    for i, entry in ipairs(redis.call("LRANGE", list.key, int(read), int(read + ahead))) do
      local seq, id = string.match(entry, "^(%d+):(.*)$")
      list.seqs[read + i], list.ids[read + i], ids[i] = tonumber(seq), id, id
    end
    records.load(ids)
  end
  local job = records.loaded[list.ids[list.taken + 1]]
  return job and job.seq == list.seqs[list.taken + 1] and job.state == "waiting" and job
end

function lanes.note_stride(taken)
  if taken > 0 then
    queue.state.stride = (3 * (queue.state.stride or 1) + taken / #lanes.order) / 4
  end
end

function lanes.pop(tenant, priority)
  local list = open_lane(tenant, priority)
  list.taken = list.taken + 1
end

-- Puts returning jobs in enqueue order among those that returned before them.
local function write_front(list)
  local entries, newest = list.front, 0
  for _, entry in ipairs(entries) do
    newest = max(newest, seq_of(entry))
  end
  while lanes.reorder_steps > 0 do
    local head = redis.call("LINDEX", list.key, "0")
    if not head or seq_of(head) > newest then
      break
    end
    entries[#entries + 1] = redis.call("LPOP", list.key)
    lanes.reorder_steps = lanes.reorder_steps - 1
  end
  local seqs = {}
  for _, entry in ipairs(entries) do
    seqs[entry] = seq_of(entry)
  end
  table.sort(entries, function(a, b)
    return seqs[a] > seqs[b]
  end)
  call_with("LPUSH", list.key, entries)
end

function lanes.save()
  for _, list in ipairs(lanes.order) do
    if list.totals.jobs == 0 then
      redis.call("UNLINK", list.key)
    else
      if list.taken > 0 then
        redis.call("LTRIM", list.key, int(list.taken), "-1")
      end
      if #list.front > 0 then
        write_front(list)
      end
      call_with("RPUSH", list.key, list.back)
    end
  end
  lanes.open, lanes.order = {}, {}
end
