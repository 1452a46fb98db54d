-- Deletes the first `count` messages of a schedule, and gives how many there were.

local keys = require('keys')

return function(schedule, count)
  local ids = count > 0 and redis.call('ZRANGE', schedule, 0, count - 1) or {}
  if #ids > 0 then
    redis.call('ZREMRANGEBYRANK', schedule, 0, #ids - 1)
    redis.call('HDEL', keys.payloads, unpack(ids))
  end
  return #ids
end
