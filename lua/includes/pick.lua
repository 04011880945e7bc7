-- Finds the next job to start and its slot: the fair turn, then the limits.
--@include settle
local pick = { steps = 2 * STEPS, drops = 2 * STEPS, skipped = {} }

local DROPS_PER_LANE = 100

-- Returns the tenant's first job that can ever run, dropping those before it.
local function head_of(tenant, slot)
  local priority = tenant.state.priority
  while lane_of(tenant, priority).jobs > 0 do
    local job = lanes.peek(tenant, priority)
    if job then
      local quota = limits.outgrown(queue, job) or limits.outgrown(tenant, job)
      if batches.dooms(job) then
        transition(job, "cancelled")
      elseif job.expires and job.expires <= slot then
        transition(job, "expired")
      elseif quota then
        record_failure(job, "permanent", "a cost of " .. int(job.cost) .. " can never fit the quota " .. quota.name)
        transition(job, "dead")
      else
        return job
      end
    end
    lanes.pop(tenant, priority)
    pick.drops, tenant.drops = pick.drops - 1, (tenant.drops or 0) + 1
    if tenant.drops >= DROPS_PER_LANE or pick.drops <= 0 then
      turns.block(tenant, FOREVER)
      pick.skipped[#pick.skipped + 1] = tenant
      return nil
    end
  end
  turns.place(tenant)
end

-- Returns when the queue admits the job whose turn it is, with that job. A
-- tenant that its own limits stop is blocked instead, and nothing is returned.
local function judge(tenant, slot, slack)
  local job = head_of(tenant, slot)
  if job then
    local opens = limits.earliest(queue, job, slot, slack)
    local own, limit = limits.earliest(tenant, job, opens, slack)
    if own == opens then
      return opens, job
    end
    turns.block(tenant, own, limit)
  end
end

-- Returns a slot from `slot` to `horizon` and its job. With no job, it returns
-- when to ask again, and whether the queue's own pace is all that stops it.
function pick.next(slot, horizon, slack)
  while pick.steps > 0 and pick.drops > 0 do
    pick.steps = pick.steps - 1
    slot = limits.next_slot(queue, slot)
    if slot > horizon then
      return slot, nil, true
    end
    turns.unblock(slot)
    local tenant, opens, job = turns.next(), FOREVER, nil
    if tenant then
      opens, job = judge(tenant, slot, slack)
    end
    if opens == slot then
      return slot, job
    elseif opens then
      opens = min(opens, turns.next_unblock())
      if opens > horizon or opens <= slot then
        return opens
      end
      slot = opens
    end
  end
  return now
end

-- Restores the tenants that were skipped. Returns whether work was left undone.
function pick.finish()
  for _, tenant in ipairs(pick.skipped) do
    tenant.recheck = true
  end
  return #pick.skipped > 0 or turns.unblock_steps <= 0
end
