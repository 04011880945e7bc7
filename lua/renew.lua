-- Extends leases, except those that have passed to someone else.
--
-- Request  leases: [{id, lease}]; length
-- Returns  the indexes, from 0, of the leases that are lost
--@include records
local ids, lost = {}, {}
for i, held in ipairs(request.leases) do
  ids[i] = held.id
end
records.load(ids)

for i, held in ipairs(request.leases) do
  local job = records.loaded[held.id]
  if job and job.lease == held.lease then
    records.touch(job)
    job.deadline = ceil(now + request.length)
  else
    lost[#lost + 1] = i - 1
  end
end

proceed_when_full()
records.save()
return lost
