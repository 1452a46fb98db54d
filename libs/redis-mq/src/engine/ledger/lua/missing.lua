-- Gives the workers that look dead: of each its name, its last heartbeat, and 1 if that was before a restart or failover.

local keys = require('keys')
local toMap = require('redis/to-map')
local crowd = require('crowd')
local liveness = require('liveness')

local SEARCH_INTERVAL = 100

local function search(observerIsPresent)
  local missing = {}
  for name, json in pairs(toMap(redis.call('HGETALL', keys.workers))) do
    local heartbeat = cjson.decode(json)
    if liveness.looksDead(heartbeat, observerIsPresent) then
      local wasOnOtherServer = heartbeat.server and heartbeat.server ~= liveness.server
      missing[#missing + 1] = { name, heartbeat.seen, wasOnOtherServer and 1 or 0 }
    end
  end
  return missing
end

return function(observerIsPresent)
  if not crowd.exists() then
    return search(observerIsPresent)
  end
  -- An observer with no presence goes by leases alone, and so finds fewer. The two findings are kept apart.
  local field = observerIsPresent and 'missing' or 'lapsed'
  if crowd.claim(field .. 'At', SEARCH_INTERVAL) then
    redis.call('HSET', keys.state, field, cjson.encode(search(observerIsPresent)))
  end
  return cjson.decode(redis.call('HGET', keys.state, field) or '[]')
end
