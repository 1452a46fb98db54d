#!lua flags=allow-oom
-- Renews the lease on all that a worker holds, looks at the other workers, and samples the throughput.
-- ARGV: presence channel or '', 1 if the worker would like to rest
-- Gives Redis's time, paused, whether this server sees the worker's presence, ms until a message is due
--   again, ms until a delayed send is due, of each worker that looks dead its name, its last heartbeat
--   and 1 if that was before a restart or failover, any tokens that this worker is to abort and, if
--   nothing is under way in the queue, its heartbeat as it is stored and the last entry of `bell`.

local keys = require('keys')
local clock = require('redis/clock')
local toMap = require('redis/to-map')
local caller = require('caller')
local failures = require('failures')
local liveness = require('liveness')
local structure = require('$structure')

local now, channel = clock.now, ARGV[3]

local workers = toMap(redis.call('HGETALL', keys.workers))
local own = cjson.decode(workers[caller.worker] or caller.assertRegistered())
local isPresent = liveness.isPresent(channel)
own.seen, own.server = now, liveness.server
-- Recorded only once seen, so that where presence cannot work its absence proves nothing.
if isPresent then
  own.channel = channel
elseif channel == '' then
  own.channel = nil
end
redis.call('HSET', keys.workers, caller.worker, cjson.encode(own))

-- Two readings of each count, five seconds apart, from which the admin gives a rate.
local state = redis.call('HMGET', keys.state, 'paused', 'samples', 'handled', 'failedSamples', 'failed')
local function sample(field, samples, count)
  local newer, takenAt = string.match(samples or '', ' ((%d+) %d+)$')
  if not newer or now - takenAt > 5000 then
    failures.add(0)
    local reading = clock.digits(now) .. ' ' .. (count or 0)
    redis.call('HSET', keys.state, field, (newer and now - takenAt < 10000 and newer or reading) .. ' ' .. reading)
  end
end
local paused = state[1]
sample('samples', state[2], state[3])
sample('failedSamples', state[4], state[5])

local suspects = {}
for name, json in pairs(workers) do
  local heartbeat = cjson.decode(json)
  if name ~= caller.worker and liveness.looksDead(heartbeat, isPresent) then
    local wasOnOtherServer = heartbeat.server and heartbeat.server ~= liveness.server
    suspects[#suspects + 1] = { name, heartbeat.seen, wasOnOtherServer and 1 or 0 }
  end
end

local scheduledIn = structure.schedule and clock.dueIn(structure.schedule) or -1
local cancelled, dueIn = structure.cancelled and structure.cancelled() or false, clock.dueIn(keys.due)
local isQuiet = ARGV[4] == '1'
  and #suspects == 0
  and scheduledIn ~= 0
  and (paused or dueIn ~= 0)
  and not structure.isAnyHeld()
local quiet = isQuiet and { cjson.encode(own), require('redis/bell').last(keys.bell) } or nil
return { now, paused and 1 or 0, isPresent and 1 or 0, dueIn, scheduledIn, suspects, cancelled, quiet }
