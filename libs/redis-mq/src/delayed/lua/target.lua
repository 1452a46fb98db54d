-- Rings a bell when a batch has put a new time first in a delayed set. The bell is a stream of one
-- entry, since workers can block on that with no right to any channel.

local set, bell = KEYS[1], KEYS[4]
-- Workers look twice a second by themselves.
local WORTH_RINGING = 1000

local function firstTime()
  return redis.pcall('ZRANGE', set, 1e11, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
end

local before = firstTime()
local target = { sizeCommand = 'ZCARD' }

-- The newest schedule of an id wins.
function target.onScheduled(id)
  dropWaiting(id, unpack(KEYS, 6, 9))
end

function target.finish()
  local first = firstTime()
  if first and first ~= before and first - now < WORTH_RINGING then
    redis.call('XADD', bell, 'MAXLEN', 1, '*', 'due', first)
    redis.call('PEXPIRE', bell, 60000)
  end
end
