-- How often a queue's handlers have failed of late. Only a failure writes it, so success costs nothing more.
-- In the state, `failures` is '<failed> <succeeded> <in a row> <when> <handled by then>'. The first two fade.

local keys = require('keys')
local clock = require('redis/clock')

local HALF_LIFE = 15000

local failures = {}

-- Gives the recent failures and successes, the failures since the last success, and the ms since the last failure.
function failures.read()
  local stored, handled = unpack(redis.call('HMGET', keys.state, 'failures', 'handled'))
  local failed, succeeded, inARow, at, before = string.match(stored or '', '(%S+) (%S+) (%S+) (%S+) (%S+)')
  if not failed then
    return 0, 0, 0, 0, handled or 0
  end
  local fading, since = 0.5 ^ (math.max(clock.now - at, 0) / HALF_LIFE), (handled or 0) - before
  return failed * fading, succeeded * fading + since, since > 0 and 0 or tonumber(inARow), clock.now - at, handled or 0
end

function failures.add(count)
  local failed, succeeded, inARow, age, handled = failures.read()
  -- The successes since a failure long ago are not recent.
  succeeded = succeeded * math.min(HALF_LIFE / math.max(age, 1), 1)
  local stored = string.format('%.2f %.2f %d %.0f %s', failed + count, succeeded, inARow + count, clock.now, handled)
  redis.call('HSET', keys.state, 'failures', stored)
  redis.call('HINCRBY', keys.state, 'failed', count)
end

return failures
