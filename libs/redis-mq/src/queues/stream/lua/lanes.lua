-- A lane is the unfinished messages of one ordering key, as a linked list of which only the head
-- is ever ready, held or due. In `lanes`: 'tail <lane>' -> token, and '<token>' -> '<next> <lane>'.

local keys = require('keys')
local group = require('group')

local lanes = {}

function lanes.enter(lane, token)
  if redis.call('HSETNX', keys.lanes, token, ' ' .. lane) == 0 then
    return
  end
  local tail = redis.call('HGET', keys.lanes, 'tail ' .. lane)
  if tail then
    redis.call('HSET', keys.lanes, 'tail ' .. lane, token, tail, token .. ' ' .. lane)
    redis.call('HINCRBY', keys.lanes, 'behind', 1)
  else
    redis.call('HSET', keys.lanes, 'tail ' .. lane, token)
    redis.call('ZADD', keys.due, group.rank(token), token)
  end
end

-- Readies the message behind a head that is over. Gives its lane, if it had one.
function lanes.leave(token)
  local link = redis.call('HGET', keys.lanes, token)
  if not link then
    return nil
  end
  local follower, lane = string.match(link, '^(%S*) (.*)$')
  if follower == '' then
    redis.call('HDEL', keys.lanes, token, 'tail ' .. lane)
  else
    redis.call('HDEL', keys.lanes, token)
    redis.call('ZADD', keys.due, group.rank(follower), follower)
    if redis.call('HINCRBY', keys.lanes, 'behind', -1) == 0 then
      redis.call('HDEL', keys.lanes, 'behind')
    end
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
    if redis.call('HINCRBY', keys.lanes, 'behind', -1) == 0 then
      redis.call('HDEL', keys.lanes, 'behind')
    end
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
