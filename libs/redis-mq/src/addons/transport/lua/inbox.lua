-- A client's inbox.
--
-- Its own key is the stream of replies. `calls` is a hash with a record for each request that is still awaited:
-- its `deadline`, the `group` and `run` that claimed it, and how many replies that run has `sent`.

local keys = require('keys')

local inbox = {}

function inbox.readCall(id)
  local json = redis.call('HGET', keys.calls, 'call ' .. id)
  return json and cjson.decode(json)
end

function inbox.writeCall(id, call)
  redis.call('HSET', keys.calls, 'call ' .. id, cjson.encode(call))
end

function inbox.endCall(id)
  redis.call('HDEL', keys.calls, 'call ' .. id)
end

-- Where an ACL rules channels out, the client counts as present until its keys expire.
function inbox.isPresent(channel)
  return channel == '' or redis.pcall('PUBSUB', 'NUMSUB', channel)[2] ~= 0
end

return inbox
