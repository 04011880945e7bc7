-- A job's record as text. What every job has comes in a fixed order, which takes
-- less time and space than JSON; internal/store/record.go reads it too.
--
--   state priority named sum lease seq at place cost attempts slot ended slack terms
--   \255 type \255 tenant \255 anything else, as JSON
--
-- slot and slack are in µs, and 0 stands for none. No UTF-8 text holds byte 255.
--@include clock
local codec = {}

local NUMBERS = " %d %d %d %d %d %d %d %d %d\255"
local PATTERN = "^(%a+) (%a+) (%d) (%S*) (%S*) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)"
  .. "\255([^\255]*)\255([^\255]*)\255(.*)$"

local function unless_zero(digits, unit)
  return digits ~= "0" and digits / unit or nil
end

function codec.merge(job, fields)
  for name, value in pairs(fields) do
    job[name] = value
  end
end

function codec.decode(id, text)
  local state, priority, named, sum, lease, seq, at, place, cost, attempts, slot, ended, slack, terms, kind, tenant, rest =
    string.match(text, PATTERN)
  local job = {
    id = id, state = state, priority = priority, type = kind, tenant = tenant, sum = sum, named = named == "1",
    seq = seq + 0, at = at + 0, cost = cost + 0, attempts = attempts + 0,
    place = unless_zero(place, 1), slot = unless_zero(slot, 1000), ended = unless_zero(ended, 1),
    lease = lease ~= "" and lease or nil, slack = slack / 1000, terms = terms + 0,
  }
  if rest ~= "" then
    job.rest = cjson.decode(rest)
    codec.merge(job, job.rest)
  end
  return job
end

-- Keeps what it does not know, which a later release may have added.
local function rest_of(job)
  if not (job.rest or job.batch or job.due or job.expires or job.retries or job.kib or job.result or job.history
    or job.failures or job.crashes or job.excused or job.probes or job.spared) then
    return ""
  end
  local rest = job.rest or {}
  rest.batch, rest.due, rest.expires, rest.retries, rest.kib = job.batch, job.due, job.expires, job.retries, job.kib
  rest.result, rest.history, rest.failures, rest.crashes = job.result, job.history, job.failures, job.crashes
  rest.excused, rest.probes, rest.spared = job.excused, job.probes, job.spared
  return next(rest) and cjson.encode(rest) or ""
end

function codec.encode(job)
  local numbers = string.format(NUMBERS, job.seq, job.at, job.place or 0, job.cost, job.attempts,
    job.slot and floor(job.slot * 1000 + 0.5) or 0, job.ended or 0, job.slack and floor(job.slack * 1000 + 0.5) or 0, job.terms or 0)
  return job.state .. " " .. job.priority .. (job.named and " 1 " or " 0 ") .. job.sum .. " " .. (job.lease or "") .. numbers
    .. job.type .. "\255" .. job.tenant .. "\255" .. rest_of(job)
end
