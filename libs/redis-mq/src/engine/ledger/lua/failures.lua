-- How many of a queue's recent runs have failed. Failures and heartbeats write it, so success costs nothing more.
-- In the state, `failures` is '<failed> <succeeded> <in a row> <when> <handled by then>'. The first two fade.

local keys = require('keys')
local clock = require('redis/clock')

local HALF_LIFE = 15000
-- A batch does not tell in which order its runs ended. After successes, it starts a streak of this length at most.
local FIRST_STREAK = 3

local failures = {}

-- Gives the recent failures and successes, the failures since the last success, the share of its weight that the
-- last of those still has, the successes that are not stored yet, and all successes.
function failures.read()
  local stored, handled, samples = unpack(redis.call('HMGET', keys.state, 'failures', 'handled', 'samples'))
  local failed, succeeded, inARow, at, before = string.match(stored or '0 0 0 0 0', '(%S+) (%S+) (%S+) (%S+) (%S+)')
  handled = tonumber(handled) or 0
  local weight = 0.5 ^ (math.max(clock.now - at, 0) / HALF_LIFE)
  -- What succeeded before the older sample of the throughput is either stored or not recent.
  local unstored = math.max(handled - math.max(before, string.match(samples or '', '^%d+ (%d+)') or 0), 0)
  inARow = handled > tonumber(before) and 0 or tonumber(inARow)
  return failed * weight, succeeded * weight + unstored, inARow, weight, unstored, handled
end

-- Adds failures, and lets the successes so far fade from now on. A heartbeat adds none.
function failures.add(count)
  local failed, succeeded, inARow, _, unstored, handled = failures.read()
  if count + unstored == 0 then
    return
  end
  inARow = unstored > 0 and math.min(count, FIRST_STREAK) or inARow + count
  local stored = string.format('%.2f %.2f %d %.0f %.0f', failed + count, succeeded, inARow, clock.now, handled)
  redis.call('HSET', keys.state, 'failures', stored)
  if count > 0 then
    redis.call('HINCRBY', keys.state, 'failed', count)
  end
end

return failures
