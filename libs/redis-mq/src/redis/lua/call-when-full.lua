#!lua flags=allow-oom
-- Runs one command that Redis refuses at maxmemory, though it takes little or no memory.
-- ARGV: the command and its arguments, without the key

local keys = require('keys')

return redis.call(ARGV[1], keys.queue, unpack(ARGV, 2))
