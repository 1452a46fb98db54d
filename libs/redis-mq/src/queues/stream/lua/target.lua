-- How a batch is written into a stream. A head is XADD without its key and its last value.

local keys = require('keys')
local clock = require('redis/clock')
local sizes = require('sizes')
local retention = require('retention')
local stream = require('stream')

local length = redis.pcall('XLEN', keys.queue)
local isStream = type(length) == 'number'
local info = length == 0 and stream.info()
local isNew = length == 0 and (not info or info['entries-added'] == 0)
local tally = isStream and not isNew and sizes.completeTally()
local writtenIds, writtenBytes = {}, {}

-- Makes a stream ours, and gives its tally.
local function begin(firstId)
  -- What was noted of this stream while it was empty stays. The rest is of an earlier one.
  if not info or redis.call('HGET', keys.history, 'added') ~= '0' then
    redis.call('UNLINK', keys.history)
  end
  -- An explicit id need not be a time, and then the age of the history is unknown.
  if math.abs(string.match(firstId, '%d+') - clock.now) < 60000 then
    redis.call('HSET', keys.history, 'ours', 1, 'first', firstId, 'added', 1)
    return sizes.begin(redis.call('HGET', keys.history, 'spacing'))
  end
end

local function write(head, values, results)
  local call, ids, bytes, n = redis.pcall, writtenIds, writtenBytes, #results
  local last, written, headSize = #head + 1, #ids, #table.concat(head, '', 2)
  for i = 1, #values do
    head[last] = values[i]
    local id = call('XADD', keys.queue, unpack(head, 2))
    if type(id) == 'string' then
      written = written + 1
      ids[written], bytes[written] = id, headSize + #values[i]
      results[n + i] = id
    else
      results[n + i] = id and '!' .. id.err or ''
    end
  end
end

local function trim(asked)
  -- Trimming needs XINFO, which copies the first entry. While that is large, once a second will do.
  local restUntil, restingOn = unpack(redis.call('HMGET', keys.history, 'restUntil', 'restingOn'))
  if restingOn == asked and clock.now < tonumber(restUntil) then
    return
  end
  retention(asked)
  local first = redis.call('XRANGE', keys.queue, '-', '+', 'COUNT', 1)[1]
  if first and #table.concat(first[2]) > 65536 then
    redis.call('HSET', keys.history, 'restUntil', clock.digits(clock.now + 1000), 'restingOn', asked)
  end
end

local function finish(asked)
  local firstId = writtenIds[1]
  if firstId and isNew then
    tally = begin(firstId)
  end
  if firstId and tally then
    sizes.append(tally, writtenIds, writtenBytes, 1)
  end
  if asked ~= '' and isStream then
    trim(asked)
  end
end

return { sizeCommand = 'XLEN', schedule = keys.schedule, write = write, finish = finish }
