#!lua flags=allow-oom
-- A client's only script: says which requests it waits for, renews its keys and collects replies.
-- Safe to repeat, since a reply is dropped only once the cursor has passed it.
-- ARGV: the keys' ttl, presence channel, cursor, count, then pairs of a request id and its time left:
--   milliseconds, 'endless', or 'over' for one that is no longer awaited
-- Gives when the keys were created, whether the client is present, and the replies after the cursor.

local keys = require('keys')
local clock = require('redis/clock')
local inbox = require('inbox')

local ttl, cursor = ARGV[1], ARGV[3]

redis.call('HSETNX', keys.calls, 'since', clock.digits(clock.micros))
redis.call('HSET', keys.calls, 'presence', ARGV[2])
redis.call('PEXPIRE', keys.calls, ttl)
redis.call('PEXPIRE', keys.queue, ttl)

for i = 5, #ARGV, 2 do
  local id, left = ARGV[i], ARGV[i + 1]
  if left == 'over' then
    inbox.endCall(id)
  else
    inbox.writeCall(id, { deadline = left ~= 'endless' and clock.now + left or nil })
  end
end

redis.call('XTRIM', keys.queue, 'MINID', cursor)
redis.call('XDEL', keys.queue, cursor)
local fresh = redis.call('XRANGE', keys.queue, '(' .. cursor, '+', 'COUNT', ARGV[4])
return { redis.call('HGET', keys.calls, 'since'), inbox.isPresent() and 1 or 0, fresh }
