-- A worker's heartbeat. It also elects the base policy: of those that live
-- workers carry, the one most recently introduced.
--
-- Request  worker, slots
--          base        the digest of its policy
--          introduced  when that was first seen, if an earlier reply said
--          ttl         how long it counts as live; 0 takes its leave
-- Returns  when its base was introduced, and 1 if it should now install it
--@include request
local MAX_BASES = 32

local workers_key, bases_key = prefix .. "workers", prefix .. "bases"
proceed_when_full()

-- Bases are remembered after their workers go, so that an old worker's restart
-- does not pass for a new policy.
local introduced = tonumber(redis.call("ZSCORE", bases_key, request.base) or 0)
if introduced == 0 then
  local newest = tonumber(redis.call("ZRANGE", bases_key, "-1", "-1", "WITHSCORES")[2] or 0)
  introduced = request.introduced or max(floor(now), newest + 1)
  redis.call("ZADD", bases_key, int(introduced), request.base)
  redis.call("ZREMRANGEBYRANK", bases_key, "0", int(-MAX_BASES - 1))
end

local elected, fields = true, redis.call("HGETALL", workers_key)
for i = 1, #fields, 2 do
  local name, worker = fields[i], cjson.decode(fields[i + 1])
  if worker.expires <= now then
    redis.call("HDEL", workers_key, name)
  elseif name ~= request.worker and worker.introduced > introduced then
    elected = false
  end
end

if request.ttl > 0 then
  local entry = { introduced = introduced, slots = request.slots, expires = floor(now + request.ttl) }
  redis.call("HSET", workers_key, request.worker, cjson.encode(entry))
else
  redis.call("HDEL", workers_key, request.worker)
end

local installed = stored[2] and cjson.decode(stored[2]).base
return { introduced, elected and installed ~= request.base and 1 or 0 }
