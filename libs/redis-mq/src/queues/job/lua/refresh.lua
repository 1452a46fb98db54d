-- Brings the jobs up to date for a caller that is no worker, since there may be none to do it.

local keys = require('keys')
local toMap = require('redis/to-map')
local held = require('engine/ledger/held')
local liveness = require('engine/ledger/liveness')
local facts = require('facts')
local states = require('states')
local timers = require('timers')

local SAMPLE, MOST_SAMPLES = 20, 12

-- Ends some cancelled jobs of workers whose lease is over. It reads a sample, so that its cost does not grow with the
-- cancellations. Gives whether it found any.
local function endAbandoned()
  local isDead, isAny = {}, false
  for token, worker in pairs(toMap(redis.call('HRANDFIELD', keys.cancelling, SAMPLE, 'WITHVALUES'))) do
    if isDead[worker] == nil then
      local heartbeat = redis.call('HGET', keys.workers, worker)
      isDead[worker] = not heartbeat or liveness.looksDead(cjson.decode(heartbeat), false)
    end
    if isDead[worker] then
      isAny = true
      held.remove(worker, token)
      states.finishUnheld(token, facts.read(token), 'cancelled')
    end
  end
  return isAny
end

-- Fails if the key is no hash. Gives whether there is any job.
return function()
  local hasJobs = redis.call('HLEN', keys.queue) > 0
  timers.run()
  if not require('read-only') and redis.call('EXISTS', keys.cancelling) == 1 then
    for _ = 1, MOST_SAMPLES do
      if not endAbandoned() then
        break
      end
    end
  end
  return hasJobs
end
