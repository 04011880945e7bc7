-- The one clock. Times and durations are in milliseconds, with a fraction that
-- carries Redis's microseconds.
--
-- ARGV[1]  empty, or a time in microseconds that replaces Redis's in tests
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local FOREVER = 9999999999999

local now
if ARGV[1] == "" then
  local time = redis.call("TIME")
  now = tonumber(time[1]) * 1000 + tonumber(time[2]) / 1000
else
  now = tonumber(ARGV[1]) / 1000
end

-- cjson keeps 14 digits, so an exact time is stored as two numbers.
local function split(time)
  local whole = floor(time)
  return whole, time - whole
end

-- Some Redis versions pass round numbers to commands in exponent form.
local function int(number)
  return string.format("%d", number)
end
