#!lua flags=allow-oom
-- A client's only script: says which requests it waits for, renews its keys and collects replies.
-- Safe to repeat, since a registration counts once, and a reply is dropped only when the cursor has passed it.
-- ARGV: the keys' ttl, presence channel, cursor, count, the number of this registration, then pairs of a request id
--   and its time left: milliseconds, 'endless', or 'over' for one that is no longer awaited
-- Gives when the keys were created, whether the client is present, a flat list of (request id, packet) for the replies
--   after the cursor, and the entry id of the last of those.

local keys = require('keys')
local clock = require('redis/clock')
local inbox = require('inbox')

local ttl, channel, cursor, count, registration = unpack(ARGV, 1, 5)

local since, latest = unpack(redis.call('HMGET', keys.calls, 'since', 'registration'))
local isRepeat = tonumber(registration) <= (tonumber(latest) or 0)
since = since or clock.digits(clock.micros)
redis.call('HSET', keys.calls, 'since', since, 'presence', channel, 'registration', isRepeat and latest or registration)
redis.call('PEXPIRE', keys.calls, ttl)
redis.call('PEXPIRE', keys.queue, ttl)

for i = 6, #ARGV, 2 do
  local id, left = ARGV[i], ARGV[i + 1]
  if left == 'over' then
    inbox.endCall(id)
  elseif not isRepeat then
    inbox.writeCall(id, { deadline = left ~= 'endless' and clock.now + left or nil })
  end
end

redis.call('XTRIM', keys.queue, 'MINID', cursor)
redis.call('XDEL', keys.queue, cursor)
local replies, last = {}, nil
for i, entry in ipairs(redis.call('XRANGE', keys.queue, '(' .. cursor, '+', 'COUNT', count)) do
  local _, request, _, packet = unpack(entry[2])
  last, replies[2 * i - 1], replies[2 * i] = entry[1], request, packet
end
return { since, inbox.isPresent(channel) and 1 or 0, replies, last }
