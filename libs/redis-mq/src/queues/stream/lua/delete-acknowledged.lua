-- XTRIM stops at the first pending entry, so one retry would keep all the history after it.
-- This deletes the acknowledged entries among the pending ones, a step at a time.
--
-- In `history`: `scanned`, the last id looked at, and `rescanAt`, when to go back for those that were pending.

local keys = require('keys')
local clock = require('redis/clock')
local stream = require('stream')

local STEP = 2000
-- A pass over pending entries waits about ten times what the last one took.
local BYTES_PER_MS, ENTRY_WEIGHT = 20000, 1000

-- Takes the `history` hash, and an id up to which every group has read.
-- Gives how many entries before that id it deleted, and whether more is left.
return function(known, before)
  local start, rescanAt = '-', clock.now
  if known.scanned and clock.now < tonumber(known.rescanAt) then
    start, rescanAt = '(' .. known.scanned, known.rescanAt
  end
  local ids, _, bytes, hasMore = stream.read(start, '(' .. before, STEP)
  if #ids == 0 then
    return 0, false
  end

  local isPending, acknowledged = {}, {}
  for name in pairs(stream.groups()) do
    for _, entry in ipairs(redis.call('XPENDING', keys.queue, name, ids[1], ids[#ids], 2 ^ 31)) do
      isPending[entry[1]] = true
    end
  end
  for i, id in ipairs(ids) do
    if isPending[id] then
      rescanAt = rescanAt + (bytes[i] + ENTRY_WEIGHT) / BYTES_PER_MS
    else
      acknowledged[#acknowledged + 1] = id
    end
  end
  redis.call('HSET', keys.history, 'scanned', ids[#ids], 'rescanAt', clock.digits(math.ceil(rescanAt)))
  return #acknowledged > 0 and redis.call('XDEL', keys.queue, unpack(acknowledged)) or 0, hasMore
end
