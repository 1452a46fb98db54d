#!lua
-- Stores a numbered batch of messages, once. At maxmemory, Redis refuses it whole.
-- ARGV: serial, receipt lifetime, setting, then runs of messages that differ only in their last
--   argument: count, deduplication window or 0, length of the head, the head, the last arguments.
--   Each deduplicated run has a key of its own, after the named ones.
-- Gives one line for each message: its entry id or 1, nothing if it was not stored, or '!' and an error.

local keys = require('keys')
local clock = require('redis/clock')
local target = require('$target')

local serial, lifetime = tonumber(ARGV[1]), ARGV[2]

local last = redis.call('GET', keys.receipt)
if last then
  local lastSerial, results = string.match(last, '^(%d+) (.*)$')
  if tonumber(lastSerial) >= serial then
    -- A write, so that a WAIT on this connection covers the batch too.
    redis.call('PEXPIRE', keys.receipt, lifetime)
    return results
  end
end

-- Another program may keep scores in seconds, below these.
local function firstTime()
  return redis.call('ZRANGE', target.schedule, 1e11, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2] or ''
end

local firstBefore

-- head: 'SCHEDULE', id, 'delay' or 'at', milliseconds
local function writeLater(head, values, results)
  -- The queue is not touched until later, when a wrong type could not be reported to the sender.
  local size = redis.pcall(target.sizeCommand, keys.queue)
  if type(size) == 'table' then
    results[#results + 1] = '!' .. size.err
    return
  end
  local id, due = head[2], head[4] + (head[3] == 'delay' and math.ceil(clock.micros / 1000) or 0)
  firstBefore = firstBefore or firstTime()
  redis.call('ZADD', target.schedule, due, id)
  redis.call('HSET', keys.payloads, id, values[1])
  if target.onScheduled then
    target.onScheduled(id)
  end
  results[#results + 1] = '1'
end

local results, at, lastKey = {}, 4, keys.count
while ARGV[at] do
  local count, window, width = tonumber(ARGV[at]), ARGV[at + 1], tonumber(ARGV[at + 2])
  local head = { unpack(ARGV, at + 3, at + 2 + width) }
  at = at + 3 + width
  local values = { unpack(ARGV, at, at + count - 1) }
  at = at + count

  local seen
  if window ~= '0' then
    lastKey = lastKey + 1
    seen = KEYS[lastKey]
  end
  if seen and redis.call('EXISTS', seen) == 1 then
    results[#results + 1] = ''
  else
    local write = head[1] == 'SCHEDULE' and writeLater or target.write
    write(head, values, results)
    if seen and string.find(results[#results], '^[^!]') then
      redis.call('SET', seen, '', 'PX', window)
    end
  end
end

local lines = table.concat(results, '\n')
redis.call('SET', keys.receipt, ARGV[1] .. ' ' .. lines, 'PX', lifetime)
-- Workers sleep until the time that was first.
if firstBefore and firstTime() ~= firstBefore then
  require('redis/bell').ring(keys.bell)
end
if target.finish then
  target.finish(ARGV[3])
end
return lines
