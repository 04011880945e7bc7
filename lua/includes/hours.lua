-- Sending hours: open while the zone's clock shows a time in the span.
--
-- rule  {from: ms after midnight, length, zone}
--@include calendar
local hours = {}

function hours.earliest(rule, at, slack)
  while true do
    local offset, changes = calendar.offset(rule.zone, at)
    local elapsed = (at + offset - rule.from) % DAY
    if elapsed + slack < rule.length then
      return at
    end
    local opens = floor(at - elapsed + DAY + 0.5)
    if opens < changes then
      return opens
    end
    at = changes -- the clock jumps first, perhaps into the span
  end
end
