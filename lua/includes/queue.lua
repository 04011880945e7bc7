-- The queue as a scope: rules that Go compiled from the policy, and the state
-- that they govern. A tenant is a scope of the same shape.
--
-- Fails  NOQUEUE if no policy is stored
--@include request
if not stored[1] then
  return redis.error_reply("NOQUEUE no policy is stored")
end

local PRIORITIES = { "high", "normal", "low" }
local RANK = { high = 1, normal = 2, low = 3 }

-- The most steps of one kind that a script takes before it answers "again".
local STEPS = 128

local queue = { rules = cjson.decode(stored[2]), state = cjson.decode(stored[3]) }

-- Returns a scope's totals for one priority. `tag` is a tenant's place in the
-- fair order, and for the queue the virtual time.
local function lane_of(scope, priority)
  local lane = scope.state.lanes[priority]
  if not lane then
    lane = { jobs = 0, cost = 0, tag = 0, pushed = 0 }
    scope.state.lanes[priority] = lane
  end
  return lane
end

local function has_rate(rules)
  return rules.rate and rules.rate > 0
end

local function wake_workers()
  queue.wake = true
end

local function save_queue()
  if queue.wake then
    queue.state.hungry = nil
    publish_wake()
  end
  local state = cjson.encode(queue.state)
  if state ~= stored[3] then
    redis.call("HSET", KEYS[1], "state", state)
  end
end
