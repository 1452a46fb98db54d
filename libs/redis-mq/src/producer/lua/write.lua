-- Stores a numbered batch of messages, once.
--
-- KEYS  queue, schedule, payloads, aside, receipt, then one key for each deduplicated run
-- ARGV  serial, receipt lifetime, setting, then runs of messages that differ only in their last
--       argument: count, deduplication window or 0, length of the head, the head, the last arguments
-- Gives one line for each message: its entry id or 1, nothing if it was not stored, or '!' and an error.
--
-- `target` comes from the structure: sizeCommand, write(head, values, results), onScheduled(id),
-- finish(setting).

local schedule, payloads, receipt = KEYS[2], KEYS[3], KEYS[5]
local serial, lifetime = tonumber(ARGV[1]), ARGV[2]

local last = redis.call('GET', receipt)
if last then
  local lastSerial, results = string.match(last, '^(%d+) (.*)$')
  if tonumber(lastSerial) >= serial then
    -- A write, so that a WAIT on this connection covers the batch too.
    redis.call('PEXPIRE', receipt, lifetime)
    return results
  end
end

-- head: 'SCHEDULE', id, 'delay' or 'at', milliseconds
local function writeLater(head, values, results)
  local id, due = head[2], tonumber(head[4])
  if head[3] == 'delay' then
    due = due + math.ceil(micros / 1000)
  end
  -- The queue is not touched until later, when nobody would hear that its type is wrong.
  local size = redis.pcall(target.sizeCommand, KEYS[1])
  if type(size) == 'table' then
    results[#results + 1] = '!' .. size.err
    return
  end
  redis.call('ZADD', schedule, due, id)
  redis.call('HSET', payloads, id, values[1])
  if target.onScheduled then
    target.onScheduled(id)
  end
  results[#results + 1] = '1'
end

local results = {}
local at, lastKey = 4, 5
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
redis.call('SET', receipt, ARGV[1] .. ' ' .. lines, 'PX', lifetime)
if target.finish then
  target.finish(ARGV[3])
end
return lines
