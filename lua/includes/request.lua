-- The calling convention of every queue script.
--
-- KEYS[1]  <prefix>:{<queue>}:queue; the other keys share its hash tag
-- KEYS[2]  a key that never exists. While Redis Cluster moves the slot, the other
--          keys are split between two servers, and it makes both answer TRYAGAIN.
-- ARGV[2]  the request, a JSON object
-- Fails    FORMAT if a newer release wrote the queue
--@include clock
local FORMAT = 1

local prefix = string.sub(KEYS[1], 1, #KEYS[1] - #"queue")
local request = cjson.decode(ARGV[2])

local stored = redis.call("HMGET", KEYS[1], "format", "rules", "state")
if stored[1] and tonumber(stored[1]) > FORMAT then
  return redis.error_reply("FORMAT the queue is stored in format " .. stored[1] .. ", and this release reads " .. FORMAT)
end

-- A full Redis refuses a script only if its first write needs memory, so
-- scripts that drain the queue begin by deleting nothing.
local function proceed_when_full()
  redis.call("DEL", KEYS[2])
end

-- Workers also poll, so an ACL that forbids this must not fail the script halfway.
local function publish_wake()
  redis.pcall("PUBLISH", prefix .. "wake", "")
end

-- Sends one command for many members, and none for none.
local function call_with(command, key, members)
  if #members > 0 then
    return redis.call(command, key, unpack(members))
  end
end

-- Does call_with for lists of members by the kind of their key.
local function call_with_each(command, lists)
  for kind, members in pairs(lists) do
    call_with(command, prefix .. kind, members)
  end
end

local function append(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

local function append_to(lists, name, first, second)
  lists[name] = lists[name] or {}
  append(lists[name], first, second)
end
