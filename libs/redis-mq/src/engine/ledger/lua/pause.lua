#!lua flags=allow-oom
-- Pauses or resumes a queue. A script, so that it works at maxmemory.
-- ARGV: 1 to pause or 0 to resume

local keys = require('keys')
local clock = require('redis/clock')

if ARGV[3] == '1' then
  return redis.call('HSET', keys.state, 'paused', clock.digits(clock.now))
end
return redis.call('HDEL', keys.state, 'paused')
