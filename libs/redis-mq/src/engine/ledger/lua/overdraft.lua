-- A full Redis still runs a ledger's scripts, since a success frees memory. But a failure takes some,
-- so a queue is fetched from only while its failures have not taken much more than its successes freed.

local keys = require('keys')
local clock = require('redis/clock')
local memory = require('redis/memory')

-- About what a message's record weighs, besides its texts.
local WEIGHT = 400
-- All queues together may take a tenth beyond maxmemory, and each this much wherever Redis stands.
local SHARED_LIMIT, OWN_ALLOWANCE = 1.1, 32 * 1024
local PROBE_INTERVAL = 10000

local overdraft = {}

local function add(bytes)
  local spent = (redis.call('HGET', keys.state, 'overdraft') or 0) + bytes
  redis.call('HSET', keys.state, 'overdraft', math.min(math.max(spent, 0), OWN_ALLOWANCE))
end

function overdraft.charge(records, bytes)
  if memory.isFull then
    add(records * WEIGHT + bytes)
  end
end

-- The bytes are negative where a success stores more than it frees.
function overdraft.refund(records, bytes)
  if memory.isFull then
    add(-records * WEIGHT - bytes)
    if bytes >= 0 then
      redis.call('HDEL', keys.state, 'probedAt')
    end
  end
end

-- For how many more records there is room beyond maxmemory, whichever queue takes it.
function overdraft.sharedRoom()
  return memory.isFull and math.floor(math.max(memory.roomBelow(SHARED_LIMIT) or 0, 0) / WEIGHT) or math.huge
end

local function limitWhenFull(wanted, spent)
  local room = math.max(math.ceil((OWN_ALLOWANCE - (spent or 0)) / WEIGHT), overdraft.sharedRoom())
  if room > 0 then
    return math.min(wanted, room)
  end
  -- With no room, one message at a time finds out whether the handler works again.
  if clock.now - (redis.call('HGET', keys.state, 'probedAt') or 0) < PROBE_INTERVAL then
    return 0
  end
  redis.call('HSET', keys.state, 'probedAt', clock.digits(clock.now))
  return 1
end

-- How many of the messages wanted may be fetched. `spent` is the `overdraft` field of the state.
function overdraft.limit(wanted, spent)
  if memory.isFull then
    return limitWhenFull(wanted, spent)
  elseif spent then
    redis.call('HDEL', keys.state, 'overdraft', 'probedAt')
  end
  return wanted
end

return overdraft
