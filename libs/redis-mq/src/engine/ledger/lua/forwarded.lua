-- How far dead letters have been copied for a dead-letter handler. In the state, `forwarded` is JSON: the time of
-- death of the last, and the tokens copied that share it. `forwardedAt` is about when such a handler last looked.

local keys = require('keys')
local clock = require('redis/clock')

local forwarded = {}

function forwarded.read()
  return unpack(cjson.decode(redis.call('HGET', keys.state, 'forwarded') or '["-inf",[]]'))
end

function forwarded.write(diedAt, tokens)
  redis.call('HSET', keys.state, 'forwarded', cjson.encode({ diedAt, tokens }))
end

-- Milliseconds since a dead-letter handler last looked.
function forwarded.age()
  return clock.now - (redis.call('HGET', keys.state, 'forwardedAt') or 0)
end

return forwarded
