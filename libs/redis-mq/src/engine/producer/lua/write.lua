#!lua
-- Stores a numbered batch of messages, once. At maxmemory, Redis refuses it whole.
-- ARGV: serial, receipt lifetime, setting, then runs of messages that differ only in their last
--   argument: count, deduplication window or 0, length of the head, the head, the last arguments.
--   Each deduplicated run has a key of its own, after the named ones.
-- Gives one line for each message: its entry id or 1, nothing if it was not stored, or '!' and an error.

local keys = require('keys')
local later = require('later')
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
    local write = head[1] == 'SCHEDULE' and later.write or target.write
    write(head, values, results)
    if seen and string.find(results[#results], '^[^!]') then
      redis.call('SET', seen, '', 'PX', window)
    end
  end
end

local lines = table.concat(results, '\n')
redis.call('SET', keys.receipt, ARGV[1] .. ' ' .. lines, 'PX', lifetime)
if later.firstBefore then
  later.wakeIfEarlier()
end
if target.finish then
  target.finish(ARGV[3])
end
return lines
