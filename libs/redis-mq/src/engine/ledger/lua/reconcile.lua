#!lua flags=allow-oom
-- Makes Redis and a worker agree on what the worker holds. What Redis shows and the worker never
-- got, because a reply was lost, is released.
-- ARGV: a heartbeat to register with or '', then the tokens that the worker holds
-- Gives the queue's epoch, which changes when Redis loses its data; the tokens that the worker has lost; and how many held
--   messages this call had to walk, or 0 if it renews entries and so may not be put off.

local keys = require('keys')
local clock = require('redis/clock')
local caller = require('caller')
local updateExpiry = require('expiry')
local ledger = require('ledger')
local liveness = require('liveness')
local structure = require('$structure')

if ARGV[3] ~= '' then
  local heartbeat = cjson.decode(ARGV[3])
  heartbeat.seen, heartbeat.server = clock.now, liveness.server
  heartbeat.channel = liveness.isPresent(heartbeat.channel) and heartbeat.channel or nil
  redis.call('HSET', keys.workers, caller.worker, cjson.encode(heartbeat))
  redis.call('HSET', keys.state, 'handler', heartbeat.handler, 'type', heartbeat.type)
  if heartbeat.order then
    redis.call('HSET', keys.state, 'order', heartbeat.order)
  end
  redis.call('HSETNX', keys.state, 'epoch', clock.digits(clock.micros))
  updateExpiry()
end
caller.assertRegistered()

local claimed, held = {}, {}
for at = 4, #ARGV do
  claimed[ARGV[at]] = true
end
for _, token in ipairs(ledger.holdings(caller.worker, 2 ^ 31)) do
  if claimed[token] then
    claimed[token], held[#held + 1] = nil, token
  else
    ledger.release(caller.worker, token)
  end
end
if structure.renew then
  structure.renew(held)
end

local lost = {}
for token in pairs(claimed) do
  lost[#lost + 1] = token
end
return { redis.call('HGET', keys.state, 'epoch'), lost, structure.renew and 0 or redis.call('HLEN', keys.held) }
