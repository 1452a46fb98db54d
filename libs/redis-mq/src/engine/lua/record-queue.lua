#!lua flags=allow-oom
-- Notes that a queue is in use, and forgets the least recently used beyond a limit.
-- ARGV: the queue, its score, the limit

local keys = require('keys')

redis.call('ZADD', keys.catalog, 'GT', ARGV[2], ARGV[1])
return redis.call('ZREMRANGEBYRANK', keys.catalog, 0, -ARGV[3] - 1)
