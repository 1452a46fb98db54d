#!lua flags=no-writes
-- Counts and describes a queue.
-- Gives Redis's time; waiting, active, retrying, dead; how many of the waiting are not yet due; delayed
--   sends; since when the oldest has waited or -1; the state and workers hashes; the recent failures and
--   successes, the failures in a row and their weight, the delayed sends that are due and for how long, and the
--   readers that have no heartbeat; and, if some waiting messages must be counted in steps, the facts for that.

local keys = require('keys')
local clock = require('redis/clock')
local failures = require('failures')
local structure = require('$structure')
local inspector = require('$inspector')

local own, now = inspector.report(), clock.now
local since = own.since
local ready = redis.call('ZRANGE', keys.due, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
if ready[1] then
  local readySince = tonumber(ready[2]) > 0 and tonumber(ready[2]) or structure.timeOf(ready[1])
  since = math.min(since or readySince, readySince)
end

local dueSends = structure.schedule and redis.call('ZCOUNT', structure.schedule, '-inf', now) or 0
local dueSince = dueSends > 0 and redis.call('ZRANGE', structure.schedule, 0, 0, 'WITHSCORES')[2] or now
local failed, succeeded, inARow, weight = failures.read()

return {
  now,
  own.waiting + redis.call('ZCOUNT', keys.due, '-inf', 0),
  (own.active or 0) + redis.call('HLEN', keys.held),
  redis.call('ZCOUNT', keys.due, '(0', '+inf'),
  redis.call('ZCARD', keys.dead),
  own.notYetDue or 0,
  structure.schedule and redis.call('ZCARD', structure.schedule) or 0,
  since and math.min(since, now) or -1,
  redis.call('HGETALL', keys.state),
  redis.call('HGETALL', keys.workers),
  { tostring(failed), tostring(succeeded), inARow, tostring(weight), dueSends, now - dueSince, own.otherReaders or 0 },
  own.facts,
}
