-- What is known of messages: a record for each that did not succeed at once, and counters for all.

local keys = require('keys')

local records = {}

function records.read(token)
  local json = redis.call('HGET', keys.records, token)
  return json and cjson.decode(json) or { attempts = 0 }
end

function records.write(token, record)
  redis.call('HSET', keys.records, token, cjson.encode(record))
end

function records.delete(...)
  redis.call('HDEL', keys.bodies, ...)
  redis.call('HDEL', keys.records, ...)
end

function records.count(counter, by)
  if by > 0 then
    redis.call('HINCRBY', keys.state, counter, by)
  end
end

return records
