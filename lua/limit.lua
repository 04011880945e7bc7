-- Decides one request of shaper/limiter, and spends it if it is allowed. It needs
-- no queue, so its convention is its own.
--
-- KEYS[1]  the meter, which expires when it would say no more than having none
-- Request  ARGV[2]: a rule of one of the three includes, as JSON; ARGV[3]: the
--          amount; ARGV[4]: how far ahead a bucket may reserve it
-- Returns  1 if it was spent, else 0; what remains; the wait until it fits, in µs
--@include bucket
--@include rolling
--@include fixed
local rule, amount, patience = cjson.decode(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local kind = rule.rate and bucket or rule.cell and rolling or fixed

local meter = redis.call("GET", KEYS[1])
meter = meter and cjson.decode(meter)

local wait = floor((kind.earliest(rule, meter, amount, now, 0) - now) * 1000 + 0.5)
local allowed = wait <= patience * 1000
if allowed then
  meter = kind.spend(rule, meter, amount, now, 0)
  local lapses_at = meter.ends or bucket.full_at(rule, meter)
  redis.call("SET", KEYS[1], cjson.encode(meter), "PX", int(ceil(lapses_at - now) + 1))
end

local remaining = kind == bucket and bucket.tokens(rule, meter, now) + 1e-6 or rule.limit - kind.used(rule, meter, now)
return { allowed and 1 or 0, max(0, floor(remaining)), wait }
