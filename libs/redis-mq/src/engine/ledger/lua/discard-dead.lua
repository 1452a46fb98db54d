#!lua flags=allow-oom
-- One step of deleting the oldest dead letters, as far as they are past a retention.
-- ARGV: maxAge and maxLength, each '' if unset
-- Gives how many it deleted, and 1 when it is done.

local keys = require('keys')
local clock = require('redis/clock')
local forwarded = require('forwarded')
local ledger = require('ledger')
local records = require('records')

local STEP = 500
-- A dead-letter handler that has not run for this long is taken to be retired.
local HANDLER_LIFETIME = 7 * 24 * 60 * 60 * 1000

local tooOld = ARGV[3] == '' and 0 or redis.call('ZCOUNT', keys.dead, '-inf', clock.now - ARGV[3])
local tooMany = ARGV[4] == '' and 0 or redis.call('ZCARD', keys.dead) - ARGV[4]
local count = math.min(math.max(tooOld, tooMany), STEP)
-- A letter that its dead-letter handler has yet to get is spared.
if count > 0 and forwarded.age() < HANDLER_LIFETIME then
  local diedAt, copied = forwarded.read()
  local isWhole = redis.call('ZCOUNT', keys.dead, diedAt, diedAt) <= #copied
  count = math.min(count, redis.call('ZCOUNT', keys.dead, '-inf', (isWhole and '' or '(') .. diedAt))
end
for _, token in ipairs(count > 0 and redis.call('ZRANGE', keys.dead, 0, count - 1) or {}) do
  ledger.clearDead(token, false)
end
records.count('discarded', count)
return { count, count < STEP and 1 or 0 }
