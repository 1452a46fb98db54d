#!lua flags=allow-oom
-- Copies the dead letters that are new onto the list `letters`, from which a dead-letter handler runs them.
-- ARGV: how long the list may get
-- Gives 1 if there may be more, and the time of the newest death, if any.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local pack = require('redis/pack')
local updateExpiry = require('expiry')
local forwarded = require('forwarded')
local readLetter = require('letter')

if forwarded.age() > 60000 then
  redis.call('HSET', keys.state, 'forwardedAt', clock.digits(clock.now))
  updateExpiry()
end

local diedAt, copied = forwarded.read()
local isCopied, room = {}, ARGV[3] - redis.call('LLEN', keys.letters)
for _, token in ipairs(copied) do
  isCopied[token] = true
end

local page, count = {}, 0
if room > 0 then
  page = redis.call('ZRANGE', keys.dead, diedAt, '+inf', 'BYSCORE', 'LIMIT', 0, #copied + room, 'WITHSCORES')
end
for i = 1, #page, 2 do
  local token, score = page[i], page[i + 1]
  if not (score == diedAt and isCopied[token]) and not budget.isSpent() then
    redis.call('LPUSH', keys.letters, pack(readLetter(token, score)))
    if score ~= diedAt then
      diedAt, copied = score, {}
    end
    count, copied[#copied + 1] = count + 1, token
  end
end
if count > 0 then
  forwarded.write(diedAt, copied)
end
return { (count >= room or budget.isSpent()) and 1 or 0, redis.call('ZRANGE', keys.dead, -1, -1, 'WITHSCORES')[2] }
