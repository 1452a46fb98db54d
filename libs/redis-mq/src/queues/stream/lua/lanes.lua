-- A lane is the unfinished messages of one ordering key, as a linked list of which only the head
-- is ever ready, held or due. In `lanes`: 'tail <lane>' -> token, and '<token>' -> '<next> <lane>'.

local keys = require('keys')
local setFields = require('redis/set-fields')
local group = require('group')

local lanes = {}

local function addBehind(count)
  if count ~= 0 and redis.call('HINCRBY', keys.lanes, 'behind', count) == 0 then
    redis.call('HDEL', keys.lanes, 'behind')
  end
end

local function makeReady(tokens)
  local members = {}
  for i, token in ipairs(tokens) do
    members[2 * i - 1], members[2 * i] = group.rank(token), token
  end
  if #members > 0 then
    redis.call('ZADD', keys.due, unpack(members))
  end
end

-- The last token of each of up to 1,000 lanes, or false, by lane.
function lanes.tailsOf(names)
  local fields, tails = {}, {}
  for i = 1, #names do
    fields[i] = 'tail ' .. names[i]
  end
  for i, tail in ipairs(redis.call('HMGET', keys.lanes, unpack(fields))) do
    tails[names[i]] = tail
  end
  return tails
end

-- Appends each token to the lane beside it in `names`, unless it is in one already. Takes `tailsOf` if it is at hand.
-- Of the tokens that are now heads, it gives the first `wanted` for the caller to hold, and readies the rest.
function lanes.enter(tokens, names, tails, wanted)
  tails = tails or lanes.tailsOf(names)
  local links, newTails, taken, ready, behind = {}, {}, {}, {}, 0
  for i, link in ipairs(redis.call('HMGET', keys.lanes, unpack(tokens))) do
    if not link then
      local token, lane = tokens[i], names[i]
      local tail = newTails[lane] or tails[lane]
      if tail then
        links[#links + 1], links[#links + 2] = tail, token .. ' ' .. lane
        behind = behind + 1
      else
        local heads = #taken < (wanted or 0) and taken or ready
        heads[#heads + 1] = token
      end
      newTails[lane] = token
    end
  end
  for lane, tail in pairs(newTails) do
    local n = #links
    links[n + 1], links[n + 2], links[n + 3], links[n + 4] = tail, ' ' .. lane, 'tail ' .. lane, tail
  end
  setFields(keys.lanes, links)
  addBehind(behind)
  makeReady(ready)
  return taken
end

-- Readies the message behind each of some heads that are over. Gives the lane of the last, if it had one.
function lanes.leave(heads)
  local gone, followers, lane = {}, {}, nil
  for i, link in ipairs(redis.call('HMGET', keys.lanes, unpack(heads))) do
    if link then
      local follower
      follower, lane = string.match(link, '^(%S*) (.*)$')
      gone[#gone + 1] = heads[i]
      if follower == '' then
        gone[#gone + 1] = 'tail ' .. lane
      else
        followers[#followers + 1] = follower
      end
    end
  end
  if #gone > 0 then
    redis.call('HDEL', keys.lanes, unpack(gone))
    makeReady(followers)
    addBehind(-#followers)
  end
  return lane
end

-- Takes the message behind a head out of its lane, and gives it.
function lanes.dropFollower(head)
  local follower, lane = string.match(redis.call('HGET', keys.lanes, head) or '', '^(%S+) (.*)$')
  if follower then
    local link = redis.call('HGET', keys.lanes, follower)
    redis.call('HSET', keys.lanes, head, link)
    redis.call('HDEL', keys.lanes, follower)
    if link == ' ' .. lane then
      redis.call('HSET', keys.lanes, 'tail ' .. lane, head)
    end
    addBehind(-1)
  end
  return follower
end

local exist

-- As of the first call in this script.
function lanes.exist()
  exist = exist or redis.call('EXISTS', keys.lanes)
  return exist == 1
end

-- How many messages wait behind the heads.
function lanes.behind()
  return tonumber(redis.call('HGET', keys.lanes, 'behind') or 0)
end

return lanes
