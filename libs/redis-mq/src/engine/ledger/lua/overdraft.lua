-- A full Redis still runs a ledger's scripts, since a success frees memory. But a failure takes some,
-- so a queue that fails while Redis is full is fetched from only as far as there is room.

local keys = require('keys')
local clock = require('redis/clock')
local memory = require('redis/memory')

-- About what a message weighs in the ledger, besides its texts.
local WEIGHT = 400
-- All queues together may take a tenth beyond maxmemory, and each this much however full Redis is.
local OWN_ALLOWANCE = 512 * 1024
local PROBE_INTERVAL = 10000

local overdraft = {}

function overdraft.charge(messages, bytes)
  if memory.isFull then
    redis.call('HINCRBY', keys.state, 'overdraft', messages * WEIGHT + bytes)
  end
end

function overdraft.noteSuccess()
  if memory.isFull then
    redis.call('HDEL', keys.state, 'probedAt')
  end
end

-- How many of the messages wanted may be fetched. `spent` is the `overdraft` field of the state.
function overdraft.limit(wanted, spent)
  if not memory.isFull then
    if spent then
      redis.call('HDEL', keys.state, 'overdraft', 'probedAt')
    end
    return wanted
  end
  local room = math.max(OWN_ALLOWANCE - (spent or 0), memory.roomBelow(1.1) or 0)
  if room > 0 then
    return math.min(wanted, math.ceil(room / WEIGHT))
  end
  -- With no room, one message at a time finds out whether the handler works again.
  if clock.now - (redis.call('HGET', keys.state, 'probedAt') or 0) < PROBE_INTERVAL then
    return 0
  end
  redis.call('HSET', keys.state, 'probedAt', clock.digits(clock.now))
  return 1
end

return overdraft
