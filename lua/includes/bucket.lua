-- A token bucket whose tokens leak in at an even rate. With a burst of 1 it is
-- a pure leaky bucket.
--
-- rule   {rate: cost per ms, burst}
-- meter  {at, at_frac: the last slot; tokens: left then}, or nil when full
--
-- Holding tokens rather than a next free time lets the rate and the burst
-- change without handing out a fresh burst.
--@include clock
local bucket = {}

function bucket.tokens(rule, meter, at)
  if not meter then
    return rule.burst
  end
  return min(rule.burst, meter.tokens + (at - (meter.at + meter.at_frac)) * rule.rate)
end

-- A job dearer than the burst needs a full bucket and leaves it in debt.
function bucket.earliest(rule, meter, cost, at)
  if not meter then
    return at
  end
  local missing = max(0, min(cost, rule.burst) - meter.tokens)
  return max(at, meter.at + meter.at_frac + missing / rule.rate)
end

function bucket.spend(rule, meter, cost, at)
  local tokens = bucket.tokens(rule, meter, at) - cost
  meter = meter or {}
  meter.tokens = tokens
  meter.at, meter.at_frac = split(at)
  return meter
end

-- Later slots were spaced around this one, so returning its tokens after them
-- would let two jobs share a slot.
function bucket.refund(rule, meter, cost, slot)
  if meter and math.abs(meter.at + meter.at_frac - slot) < 0.001 then
    meter.tokens = min(rule.burst, meter.tokens + cost)
  end
end

function bucket.full_at(rule, meter)
  return bucket.earliest(rule, meter, rule.burst, now)
end
