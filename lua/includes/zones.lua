-- Stores request.zones, by name, as includes/calendar.lua reads them.
--@include request
local function save_zones()
  for name, list in pairs(request.zones or {}) do
    redis.call("HSET", prefix .. "zones", name, list)
  end
end
