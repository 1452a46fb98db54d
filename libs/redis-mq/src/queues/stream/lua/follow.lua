#!lua flags=allow-oom
-- Notes how far a broadcast reader has come, so that default retention keeps what it has yet to read.
-- ARGV: the reader's name, and the last id that it has read, or '' when it ends
-- Gives the ms until a delayed send is due, or -1.

local keys = require('keys')
local clock = require('redis/clock')

-- A reader that is silent for this long no longer holds history.
local LEASE = 30000

if ARGV[2] == '' then
  redis.call('HDEL', keys.readers, ARGV[1])
elseif redis.call('HEXISTS', keys.history, 'ours') == 1 then
  redis.call('HSET', keys.readers, ARGV[1], ARGV[2] .. ' ' .. clock.digits(clock.now + LEASE))
  redis.call('PEXPIRE', keys.readers, LEASE)
end
return clock.dueIn(keys.schedule)
