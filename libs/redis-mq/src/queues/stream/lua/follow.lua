#!lua flags=no-writes
-- Notes that a broadcast reader still runs, or that it has ended.
-- ARGV: the reader's name, 1 if it needs no history, and the last id that it has read or '' when it ends
-- Gives the ms until a delayed send is due or -1, Redis's time, 1 if the reader is noted, the length of the stream,
--   and the last entry of `bell`.

local keys = require('keys')
local signal = require('redis/signal')
local clock = require('redis/clock')
local readers = require('readers')

-- Where Redis takes no writes, the reader goes unnoted and can move no delayed send.
local mayWrite = not require('read-only')
if mayWrite and ARGV[3] == '' then
  redis.call('HDEL', keys.readers, ARGV[1])
end
local isNoted = mayWrite and ARGV[3] ~= '' and readers.note(ARGV[1], ARGV[3], ARGV[2])
local dueIn = mayWrite and clock.dueIn(keys.schedule) or -1
return { dueIn, clock.now, isNoted and 1 or 0, redis.call('XLEN', keys.queue), signal.last(keys.bell) }
