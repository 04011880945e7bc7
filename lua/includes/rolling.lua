-- A quota over any span of one length, kept in at most 200 (stamp, amount)
-- cells. A cell carries the latest stamp of what it holds, so it never frees
-- anything early.
--
-- rule   {limit, window, cell: the span of starts that share a cell}
-- meter  {used; stamp, amount: the newest cell; cells: the older ones, packed;
--         ends: when all have lapsed}, or nil when unused
--@include clock
local rolling = {}

local CELL_FORMAT, STAMP_BYTES, CELL_BYTES, MAX_CELLS = "%013d%013d", 13, 26, 200

local function read_cell(cells, offset)
  return tonumber(string.sub(cells, offset + 1, offset + STAMP_BYTES)),
    tonumber(string.sub(cells, offset + STAMP_BYTES + 1, offset + CELL_BYTES))
end

-- Returns what counts at a time, and the offset of the first cell that does.
function rolling.used(rule, meter, at)
  if not meter or meter.ends <= at then
    return 0
  end
  local used, offset = meter.used, 0
  while offset < #meter.cells do
    local stamp, amount = read_cell(meter.cells, offset)
    if stamp + rule.window > at then
      break
    end
    used = used - amount
    offset = offset + CELL_BYTES
  end
  return used, offset
end

function rolling.earliest(rule, meter, amount, at)
  local excess, offset = (meter and meter.used or 0) + amount - rule.limit, 0
  while excess > 0 and meter do
    if offset == #meter.cells then
      return max(at, meter.ends)
    end
    local stamp, freed = read_cell(meter.cells, offset)
    at = max(at, stamp + rule.window)
    excess = excess - freed
    offset = offset + CELL_BYTES
  end
  return at
end

-- A job may start up to `slack` after its slot, so it counts from then.
function rolling.spend(rule, meter, amount, at, slack)
  local stamp = ceil(at + slack)
  if not meter or meter.ends <= at then
    meter = { used = 0, stamp = stamp, amount = 0, cells = "" }
  elseif floor(stamp / rule.cell) > floor(meter.stamp / rule.cell) then
    local used, offset = rolling.used(rule, meter, at)
    meter.used, meter.cells = used, string.sub(meter.cells, offset + 1)
    if #meter.cells < (MAX_CELLS - 1) * CELL_BYTES then
      meter.cells, meter.amount = meter.cells .. string.format(CELL_FORMAT, meter.stamp, meter.amount), 0
    end
  end
  meter.used, meter.amount, meter.stamp = meter.used + amount, meter.amount + amount, max(meter.stamp, stamp)
  meter.ends = meter.stamp + rule.window
  return meter
end

function rolling.refund(rule, meter, amount, slot, slack)
  local spent_at = ceil(slot + slack)
  if spent_at + rule.window <= meter.stamp then
    return -- its cell may be gone, and the others are not its to empty
  end
  for offset = 0, #meter.cells - 1, CELL_BYTES do
    local stamp, held = read_cell(meter.cells, offset)
    if stamp >= spent_at then
      amount = min(amount, held)
      meter.used = meter.used - amount
      meter.cells = string.sub(meter.cells, 1, offset)
        .. string.format(CELL_FORMAT, stamp, held - amount)
        .. string.sub(meter.cells, offset + CELL_BYTES + 1)
      return
    end
  end
  amount = min(amount, meter.amount)
  meter.used, meter.amount = meter.used - amount, meter.amount - amount
end

function rolling.resets_at(_, meter, at)
  return max(at, meter and meter.ends or at)
end
