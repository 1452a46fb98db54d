-- The stream itself: its ids, facts and groups. An id is two 64-bit numbers, which Lua cannot hold,
-- so it stays text.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local toMap = require('redis/to-map')

local stream = {}

function stream.isBefore(a, b)
  -- Most pairs have the same shape, and then compare as text.
  if #a == #b and string.find(a, '-', 1, true) == string.find(b, '-', 1, true) then
    return a < b
  end
  local aTime, aSequence = string.match(a, '(%d+)-(%d+)')
  local bTime, bSequence = string.match(b, '(%d+)-(%d+)')
  if aTime == bTime then
    aTime, bTime = aSequence, bSequence
  end
  return #aTime < #bTime or (#aTime == #bTime and aTime < bTime)
end

-- Either may be nil.
function stream.earlier(a, b)
  if a and b and stream.isBefore(b, a) then
    return b
  end
  return a or b
end

-- Either may be nil.
function stream.later(a, b)
  if a and b and stream.isBefore(a, b) then
    return b
  end
  return a or b
end

-- Gives nil if there is no such stream.
function stream.info()
  return redis.call('EXISTS', keys.queue) == 1 and toMap(redis.call('XINFO', 'STREAM', keys.queue)) or nil
end

function stream.groups()
  local groups, reply = {}, redis.pcall('XINFO', 'GROUPS', keys.queue)
  if reply.err and not string.find(reply.err, 'no such key') then
    error(reply)
  end
  for _, flat in ipairs(reply) do
    local info = toMap(flat)
    groups[info.name] = info
  end
  return groups
end

-- Collects up to `wanted` entries from `read(count, lastId)`, within the budget. Gives their ids, fields
-- and sizes, and whether there may be more. The usual entry, a JSON payload, is given as its value
-- alone, which spares Redis and the worker a third of the work.
function stream.collect(wanted, read)
  local ids, fields, sizes, count, spend = {}, {}, {}, 0, budget.spend
  budget.inSteps(wanted, function(step)
    local entries = read(step, ids[count])
    for i = 1, #entries do
      local own = entries[i][2]
      if not own[3] and own[1] == 'mq1:json' then
        own = own[2]
      end
      count = count + 1
      ids[count], fields[count], sizes[count] = entries[i][1], own, spend(own)
    end
    return #entries
  end)
  return ids, fields, sizes, count == wanted or budget.isSpent()
end

-- Collects from the bound `start` to the bound `last`.
function stream.read(start, last, wanted, isReverse)
  local command = isReverse and 'XREVRANGE' or 'XRANGE'
  return stream.collect(wanted, function(count, after)
    if after == last then
      return {}
    end
    return redis.call(command, keys.queue, after and '(' .. after or start, last, 'COUNT', count)
  end)
end

-- The next id, or the same one in the rare case that its sequence is too large for Lua.
function stream.successor(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  return #sequence < 16 and time .. '-' .. clock.digits(sequence + 1) or id
end

-- Whether entries after `id` may have been trimmed or deleted.
function stream.hasLostAfter(info, id)
  local oldest = info.length > 0 and info['recorded-first-entry-id'] or stream.successor(info['last-generated-id'])
  return info['entries-added'] > info.length
    and (stream.isBefore(stream.successor(id), oldest) or stream.isBefore(id, info['max-deleted-entry-id']))
end

-- Gives nil if the entry is gone.
function stream.fieldsOf(id)
  local entry = redis.call('XRANGE', keys.queue, id, id)[1]
  return entry and entry[2]
end

-- What '$' meant `ago` milliseconds back, for a reader that could not reach Redis then.
function stream.lastIdAgo(last, ago)
  local time, now = tonumber(string.match(last, '%d+')), clock.now
  if time > now - ago and time <= now then
    return clock.digits(now - ago) .. '-18446744073709551615'
  end
  return last
end

return stream
