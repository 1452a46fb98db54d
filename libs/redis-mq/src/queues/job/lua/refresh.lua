-- Brings the jobs up to date for a caller that is no worker, since there may be none to do it.

local keys = require('keys')
local toMap = require('redis/to-map')
local liveness = require('engine/ledger/liveness')
local facts = require('facts')
local states = require('states')
local timers = require('timers')

local STEP = 250

-- Ends the cancelled jobs of workers whose lease is over.
local function endAbandoned()
  local isDead, count = {}, 0
  for token, worker in pairs(toMap(redis.call('HGETALL', keys.cancelling))) do
    if isDead[worker] == nil then
      local heartbeat = redis.call('HGET', keys.workers, worker)
      isDead[worker] = not heartbeat or liveness.looksDead(cjson.decode(heartbeat), false)
    end
    if isDead[worker] and count < STEP then
      count = count + 1
      redis.call('HDEL', keys.held, worker .. ' ' .. token)
      states.finishUnheld(token, facts.read(token), 'cancelled')
    end
  end
end

-- Fails if the key is no hash. Gives whether there is any job.
return function()
  local hasJobs = redis.call('HLEN', keys.queue) > 0
  timers.run()
  if not require('read-only') then
    endAbandoned()
  end
  return hasJobs
end
