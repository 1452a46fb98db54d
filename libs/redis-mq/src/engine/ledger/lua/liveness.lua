-- How a live worker is told from a dead one.

local clock = require('redis/clock')

local liveness = {}

-- The address of the server's Lua library, which tells one run of it from another with no right to INFO.
---@lazy
liveness.server = tostring(redis)

function liveness.isPresent(channel)
  if not channel or channel == '' then
    return false
  end
  local reply = redis.pcall('PUBSUB', 'NUMSUB', channel)
  return not reply.err and reply[2] > 0
end

-- A missing presence counts only if this server can see the observer's own.
function liveness.looksDead(heartbeat, observerIsPresent)
  if clock.now - heartbeat.seen > heartbeat.lease then
    return true
  end
  return observerIsPresent and heartbeat.channel ~= nil and not liveness.isPresent(heartbeat.channel)
end

return liveness
