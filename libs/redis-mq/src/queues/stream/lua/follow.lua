#!lua flags=allow-oom
-- Notes that a broadcast reader still runs, or that it has ended.
-- ARGV: the reader's name, 1 if it needs no history, and the last id that it has read or '' when it ends
-- Gives the ms until a delayed send is due, or -1.

local keys = require('keys')
local clock = require('redis/clock')
local readers = require('readers')

if ARGV[3] == '' then
  redis.call('HDEL', keys.readers, ARGV[1])
else
  readers.note(ARGV[1], ARGV[3], ARGV[2])
end
return clock.dueIn(keys.schedule)
