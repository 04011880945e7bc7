-- Wall-clock arithmetic. Lua has no time zones, so Go stores each zone that a
-- policy names as a flat list: offset, change time, next offset, ... in seconds.
--
-- calendar.zones_key  the hash of those lists, set by whoever has zones
--@include clock
local calendar = {}

local DAY = 86400000
local zones = {}

-- Returns a zone's offset at a time, and when that offset ends. No zone is UTC.
function calendar.offset(zone, at)
  if not zone then
    return 0, FOREVER
  end
  zones[zone] = zones[zone] or cjson.decode(redis.call("HGET", calendar.zones_key, zone))
  local list, i = zones[zone], 1
  while list[i + 1] and list[i + 1] * 1000 <= at do
    i = i + 2
  end
  return list[i] * 1000, list[i + 1] and list[i + 1] * 1000 or FOREVER
end

-- Days from 1970 to the first of a month, both counted from 0. Years begin in
-- March here, which puts the leap day last.
local function month_start(months)
  local year, month = 1970 + floor((months - 2) / 12), (months - 2) % 12
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  return year * 365 + leap_days + floor((153 * month + 2) / 5) - 719468
end

local function next_boundary(rule, wall)
  local day = floor(wall / DAY)
  if rule.unit == "month" then
    local months = floor(day / 30.436875) - 1
    while month_start(months) <= day do
      months = months + 1
    end
    return month_start(months) * DAY
  elseif rule.unit == "week" then
    return (day + 7 - (day + 3) % 7) * DAY -- weeks begin on Monday; day 0 was a Thursday
  end
  return (floor(wall / rule.window) + 1) * rule.window
end

-- Returns when the calendar unit that holds `at` ends. A day stretches and
-- shrinks with daylight saving; an hour that the clock repeats is two hours.
function calendar.window_end(rule, at)
  local offset, changes = calendar.offset(rule.zone, at)
  local boundary = next_boundary(rule, at + offset)
  while rule.window >= DAY and changes <= boundary - offset do
    at = changes
    offset, changes = calendar.offset(rule.zone, at)
  end
  return max(at, boundary - offset)
end
