-- Extends leases, except those that have passed to someone else.
--
-- Request  leases: [{id, lease}]; length
-- Returns  the indexes, from 0, of the leases that are lost
--@include records
local ids, lost, deadlines = {}, {}, {}
for i, held in ipairs(request.leases) do
  ids[i] = held.id
end
records.load(ids)

for i, held in ipairs(request.leases) do
  local job = records.loaded[held.id]
  if job and job.lease == held.lease then
    append(deadlines, int(ceil(now + request.length)), job.id)
  else
    lost[#lost + 1] = i - 1
  end
end

proceed_when_full()
call_with("ZADD", prefix .. "running", deadlines)
return lost
