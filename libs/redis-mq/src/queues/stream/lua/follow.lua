#!lua flags=allow-oom
-- Notes that a broadcast reader still runs, or that it has ended.
-- ARGV: the reader's name, 1 if it needs no history, and the last id that it has read or '' when it ends
-- Gives the ms until a delayed send is due or -1, Redis's time, 1 if the reader is noted, the length of the stream,
--   and the last entry of `bell`.

local keys = require('keys')
local bell = require('redis/bell')
local clock = require('redis/clock')
local readers = require('readers')

if ARGV[3] == '' then
  redis.call('HDEL', keys.readers, ARGV[1])
end
local isNoted = ARGV[3] ~= '' and readers.note(ARGV[1], ARGV[3], ARGV[2])
return { clock.dueIn(keys.schedule), clock.now, isNoted and 1 or 0, redis.call('XLEN', keys.queue), bell.last(keys.bell) }
