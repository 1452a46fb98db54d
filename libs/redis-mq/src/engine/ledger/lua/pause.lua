#!lua flags=allow-oom
-- Pauses or resumes a queue. A script, so that it works at maxmemory.
-- ARGV: 1 to pause or 0 to resume
-- Gives 1 if it was paused before.

local keys = require('keys')
local signal = require('redis/signal')
local clock = require('redis/clock')
local updateExpiry = require('expiry')

local wasPaused = redis.call('HEXISTS', keys.state, 'paused')
if ARGV[3] == '1' then
  redis.call('HSET', keys.state, 'paused', clock.digits(clock.now))
else
  redis.call('HDEL', keys.state, 'paused')
end
if redis.call('EXISTS', keys.workers) == 1 then
  signal.send(keys.bell)
end
updateExpiry()
return wasPaused
