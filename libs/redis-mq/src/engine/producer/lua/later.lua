-- Stores messages in a schedule. `firstBefore` is the first time in it before this script, once that has stored one.

local keys = require('keys')
local signal = require('redis/signal')
local clock = require('redis/clock')
local target = require('$target')

local later = { firstBefore = false }

-- Another program may keep scores in seconds, below these.
local function firstTime()
  return redis.call('ZRANGE', target.schedule, 1e11, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2] or ''
end

-- head: 'SCHEDULE', id, 'delay' or 'at', milliseconds
function later.write(head, values, results)
  -- The queue is not touched until later, when a wrong type could not be reported to the sender.
  local size = redis.pcall(target.sizeCommand, keys.queue)
  if type(size) == 'table' then
    results[#results + 1] = '!' .. size.err
    return
  end
  local id, due = head[2], head[4] + (head[3] == 'delay' and math.ceil(clock.micros / 1000) or 0)
  later.firstBefore = later.firstBefore or firstTime()
  redis.call('ZADD', target.schedule, due, id)
  redis.call('HSET', keys.payloads, id, values[1])
  if target.onScheduled then
    target.onScheduled(id)
  end
  results[#results + 1] = '1'
end

-- Workers sleep until the time that was first.
function later.wakeIfEarlier()
  if firstTime() ~= later.firstBefore then
    signal.send(keys.bell)
  end
end

return later
