#!lua flags=allow-oom
-- A ZADD that a full Redis takes too.
-- ARGV: score, member

local keys = require('keys')

return redis.call('ZADD', keys.queue, ARGV[1], ARGV[2])
