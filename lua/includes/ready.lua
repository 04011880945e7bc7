-- The sorted sets "ready:<priority>". A claim moves a tenant after every job, so
-- moves gather in memory until ready.save, and a set is read a page at a time.
--@include tenants
local ready = { views = {}, order = {} }

local function view_of(set)
  local view = ready.views[set]
  if not view then
    -- stored: name, score, ... as read; moves: {name, score} in order of score;
    -- latest: by name, its last move, or false if it has left
    view = { set = set, stored = {}, next_stored = 1, moves = {}, next_move = 1, latest = {}, names = {} }
    ready.views[set], ready.order[#ready.order + 1] = view, view
  end
  return view
end

-- Gives a tenant a score in a set, or with none takes it out.
function ready.put(set, name, score)
  local view = view_of(set)
  if view.latest[name] == nil then
    view.names[#view.names + 1] = name
  end
  local move, moves = score and { name, score } or false, view.moves
  view.latest[name] = move
  if move then
    local i = #moves
    while i >= view.next_move and moves[i][2] > score do
      moves[i + 1] = moves[i]
      i = i - 1
    end
    moves[i + 1] = move
  end
end

local function read_page(view)
  local read, names = #view.stored / 2, {}
  local size = min(32, max(4, read))
  local page = redis.call("ZRANGE", prefix .. view.set, int(read), int(read + size - 1), "WITHSCORES")
  for i = 1, #page, 2 do
    append(view.stored, page[i], page[i + 1] + 0) -- the embedded store's tonumber cannot read 1e+8
    names[#names + 1] = page[i]
  end
  view.ended = #names < size
  tenants.fetch(names)
end

-- Returns the name with the lowest score. Of equals, the one that has not moved wins.
function ready.first(set)
  local view = view_of(set)
  local stored, moves, latest = view.stored, view.moves, view.latest
  local name = stored[view.next_stored]
  while (name and latest[name] ~= nil) or not (name or view.ended) do
    if name then
      view.next_stored = view.next_stored + 2
    else
      read_page(view)
    end
    name = stored[view.next_stored]
  end
  local move = moves[view.next_move]
  while move and latest[move[1]] ~= move do
    view.next_move = view.next_move + 1
    move = moves[view.next_move]
  end
  return move and (not name or move[2] < stored[view.next_stored + 1]) and move[1] or name
end

function ready.save()
  for _, view in ipairs(ready.order) do
    local added, removed = {}, {}
    for _, name in ipairs(view.names) do
      if view.latest[name] then
        append(added, view.latest[name][2], name)
      else
        append(removed, name)
      end
    end
    call_with("ZREM", prefix .. view.set, removed)
    call_with("ZADD", prefix .. view.set, added)
  end
end
