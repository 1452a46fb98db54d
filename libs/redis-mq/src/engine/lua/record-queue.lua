#!lua flags=allow-oom
-- Notes that a queue is in use, and forgets the least recently used beyond a limit.
-- ARGV: the queue, its score, the limit
-- Gives a few other queues at random, if this one is new.

local keys = require('keys')

local others = redis.call('ZSCORE', keys.queue, ARGV[1]) and {} or redis.pcall('ZRANDMEMBER', keys.queue, 2)
redis.call('ZADD', keys.queue, 'GT', ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYRANK', keys.queue, 0, -ARGV[3] - 1)
return others
