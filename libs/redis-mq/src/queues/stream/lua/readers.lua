-- The running broadcast readers, whose unread entries default retention keeps.
-- In `readers`: name -> '<last id read> <when it said so> <1 if it needs no history, else 0>'.

local keys = require('keys')
local clock = require('redis/clock')
local toMap = require('redis/to-map')
local stream = require('stream')

-- How long a silent reader holds history. The short one leaves a refused send time to be stored.
local LEASE, LEASE_WHEN_FULL = 30000, 5000

local readers = {}

-- Gives whether the stream has default retention, and so a note is needed.
function readers.note(name, id, needsNoHistory)
  if redis.call('HEXISTS', keys.history, 'ours') == 1 then
    redis.call('HSET', keys.readers, name, id .. ' ' .. clock.digits(clock.now) .. ' ' .. needsNoHistory)
    redis.call('PEXPIRE', keys.readers, LEASE)
    return true
  end
  return false
end

-- The first id that some reader has yet to read, and whether none needs what is before. Nil with no reader.
function readers.firstUnread(isFull)
  local first, needsNoHistory = nil, true
  for name, place in pairs(toMap(redis.call('HGETALL', keys.readers))) do
    local id, seen, flag = string.match(place, '(%S+) (%d+) (%d)')
    if clock.now - seen < (isFull and LEASE_WHEN_FULL or LEASE) then
      first, needsNoHistory = stream.earlier(first, stream.successor(id)), needsNoHistory and flag == '1'
    else
      redis.call('HDEL', keys.readers, name)
    end
  end
  return first, first ~= nil and needsNoHistory
end

return readers
