#!lua flags=allow-oom
-- Marks a name as that of a partitioned stream, unless something is there.
-- ARGV: the mark
-- Gives 1 if the name now has this mark.

local keys = require('keys')

return (redis.call('SET', keys.queue, ARGV[1], 'NX') or redis.pcall('GET', keys.queue) == ARGV[1]) and 1 or 0
