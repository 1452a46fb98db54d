-- What happens to jobs as time passes. Every script that fetches or shows jobs runs it first.

local keys = require('keys')
local clock = require('redis/clock')
local records = require('engine/ledger/records')
local facts = require('facts')
local lines = require('lines')
local states = require('states')

local STEP = 250
local SETS = { keys.schedule, keys.expiring, keys.throttled, keys.holds }

local timers = {}

local function due(set)
  return redis.call('ZRANGE', set, '-inf', clock.now, 'BYSCORE', 'LIMIT', 0, STEP)
end

-- One step of waking keys and ids that wait for a time, admitting jobs that are due, and expiring those past their ttl.
function timers.run()
  if require('read-only') or redis.call('EXISTS', unpack(SETS)) == 0 then
    return
  end
  for _, key in ipairs(due(keys.throttled)) do
    lines.unpark(key)
  end
  for _, id in ipairs(due(keys.holds)) do
    redis.call('ZREM', keys.holds, id)
    states.freeId(id)
  end
  for _, token in ipairs(due(keys.schedule)) do
    local job = facts.read(token)
    redis.call('ZREM', keys.schedule, token)
    states.admit(token, job)
    if job.watchers then
      facts.announce(token, job)
    end
  end
  local expired = due(keys.expiring)
  for _, token in ipairs(expired) do
    redis.call('ZREM', keys.expiring, token)
    states.finishUnheld(token, facts.read(token), 'expired')
  end
  records.count('expired', #expired)
  -- For the next worker that fetches to report.
  records.count('unreported', #expired)
end

-- Milliseconds until there is more to do, or -1.
function timers.dueIn()
  local soonest = -1
  for _, set in ipairs(SETS) do
    local dueIn = clock.dueIn(set)
    soonest = (soonest < 0 or (dueIn >= 0 and dueIn < soonest)) and dueIn or soonest
  end
  return soonest
end

return timers
