-- A full Redis still runs a ledger's scripts, since a success frees memory. But a failure takes some. So once Redis is well
-- over its limit, a queue is fetched from only while its messages succeed, and otherwise one is tried now and then.
-- In the state, `overdraft` is by how many its failures have outnumbered its successes since Redis became full.

local keys = require('keys')
local clock = require('redis/clock')
local memory = require('redis/memory')

-- All queues together may take Redis to this share of its maxmemory.
local SHARED_LIMIT = 1.1
-- About what the record of a failure weighs, in bytes.
local FAILURE_WEIGHT = 400
-- Each queue may have this many more failures than successes, wherever Redis stands.
local ALLOWANCE = 80
local PROBE_INTERVAL = 10000

local pressure = {}

-- Call while Redis is full, with a count of failures or, below zero, of successes.
function pressure.add(count)
  local excessFailures = (redis.call('HGET', keys.state, 'overdraft') or 0) + count
  redis.call('HSET', keys.state, 'overdraft', math.min(math.max(excessFailures, 0), ALLOWANCE))
end

function pressure.useUpAllowance()
  pressure.add(ALLOWANCE)
end

-- For how many more failures there is room beyond maxmemory, whichever queue has them.
function pressure.sharedRoom()
  if not memory.isFull then
    return math.huge
  end
  return math.floor(math.max(memory.roomBelow(SHARED_LIMIT) or 0, 0) / FAILURE_WEIGHT)
end

-- How many of the messages wanted may be fetched. `excessFailures` is the `overdraft` field of the state.
function pressure.limit(wanted, excessFailures)
  if not memory.isFull then
    redis.call('HDEL', keys.state, 'overdraft', 'probedAt')
    return wanted
  end
  local room = math.max(ALLOWANCE - (excessFailures or 0), pressure.sharedRoom())
  if room > 0 then
    return math.min(wanted, room)
  elseif clock.now - (redis.call('HGET', keys.state, 'probedAt') or 0) < PROBE_INTERVAL then
    return 0
  end
  redis.call('HSET', keys.state, 'probedAt', clock.digits(clock.now))
  return 1
end

return pressure
