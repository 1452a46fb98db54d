#!lua flags=allow-oom
-- One step of recovering the messages of a dead worker, unless it has sent a heartbeat since it
-- first looked dead.
-- ARGV: presence channel or '', the worker, its last heartbeat at that time
-- Gives how many messages are ready again, and 1 when it is done.

local keys = require('keys')
local ledger = require('ledger')
local liveness = require('liveness')
local records = require('records')

local json = redis.call('HGET', keys.workers, ARGV[4])
local heartbeat = json and cjson.decode(json)
if
  not heartbeat
  or heartbeat.seen ~= tonumber(ARGV[5])
  or not liveness.looksDead(heartbeat, liveness.isPresent(ARGV[3]))
then
  return { 0, 1 }
end

local step = ledger.dismiss(ARGV[4], 'crashed')
records.count('recovered', step[1])
return step
