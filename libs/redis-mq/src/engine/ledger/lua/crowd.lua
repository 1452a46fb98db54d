-- Some work reads every worker of a queue. Among many workers, one does it for all, or its cost would grow with their square.

local keys = require('keys')
local clock = require('redis/clock')

local FEW = 8

local crowd = {}

function crowd.exists()
  return redis.call('HLEN', keys.workers) > FEW
end

-- Whether no worker has done a task in the last `interval` ms. The caller is then to do it. The state keeps when, in `field`.
function crowd.claim(field, interval)
  if math.abs(clock.now - (redis.call('HGET', keys.state, field) or 0)) < interval then
    return false
  end
  redis.call('HSET', keys.state, field, clock.digits(clock.now))
  return true
end

return crowd
