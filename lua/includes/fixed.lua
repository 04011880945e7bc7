-- A quota that starts afresh with each calendar unit.
--
-- rule   {limit, window, unit, zone}
-- meter  {used, since: its first slot, ends}, or nil when unused
--@include calendar
local fixed = {}

function fixed.used(_, meter, at)
  return meter and at < meter.ends and meter.used or 0
end

function fixed.resets_at(rule, meter, at)
  return meter and at < meter.ends and meter.ends or calendar.window_end(rule, at)
end

-- A job that might start on either side of the boundary waits for it, so that
-- it counts where the provider will count it.
function fixed.earliest(rule, meter, amount, at, slack)
  local ends = fixed.resets_at(rule, meter, at)
  if fixed.used(rule, meter, at) + amount > rule.limit or at + slack >= ends then
    return ends
  end
  return at
end

function fixed.spend(rule, meter, amount, at)
  if not meter or meter.ends <= at then
    meter = { used = 0, since = floor(at), ends = calendar.window_end(rule, at) }
  end
  meter.used = meter.used + amount
  return meter
end

function fixed.refund(_, meter, amount, slot)
  if slot >= meter.since then
    meter.used = max(0, meter.used - amount)
  end
end
