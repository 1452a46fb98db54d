-- The stream itself: its ids, facts and groups. An id is two 64-bit numbers, which Lua cannot hold,
-- so it stays text.

local keys = require('keys')
local clock = require('redis/clock')
local toMap = require('redis/to-map')

local stream = {}

function stream.isBefore(a, b)
  local aTime, aSequence = string.match(a, '(%d+)-(%d+)')
  local bTime, bSequence = string.match(b, '(%d+)-(%d+)')
  if aTime == bTime then
    aTime, bTime = aSequence, bSequence
  end
  return #aTime < #bTime or (#aTime == #bTime and aTime < bTime)
end

-- Gives nil if there is no such stream.
function stream.info()
  return redis.call('EXISTS', keys.queue) == 1 and toMap(redis.call('XINFO', 'STREAM', keys.queue)) or nil
end

function stream.groups()
  local groups = {}
  if redis.call('EXISTS', keys.queue) == 1 then
    for _, flat in ipairs(redis.call('XINFO', 'GROUPS', keys.queue)) do
      local info = toMap(flat)
      groups[info.name] = info
    end
  end
  return groups
end

-- Gives nil if the entry is gone.
function stream.fieldsOf(id)
  local entry = redis.call('XRANGE', keys.queue, id, id)[1]
  return entry and entry[2]
end

-- What '$' meant `ago` milliseconds back, for a reader that could not reach Redis then.
function stream.lastIdAgo(last, ago)
  local time, now = tonumber(string.match(last, '%d+')), clock.now
  return (time > now - ago and time <= now) and clock.digits(now - ago) .. '-18446744073709551615' or last
end

return stream
