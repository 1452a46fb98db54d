#!lua flags=allow-oom
-- Recovers the messages of a dead worker, unless it has sent a heartbeat since it was first suspected.
-- ARGV: presence channel or '', the suspect, its last heartbeat when suspected
-- Gives how many messages are ready again.

local keys = require('keys')
local ledger = require('ledger')
local liveness = require('liveness')
local structure = require('$structure')

local suspect = ARGV[4]
local json = redis.call('HGET', keys.workers, suspect)
local heartbeat = json and cjson.decode(json)
if not heartbeat or heartbeat.seen ~= tonumber(ARGV[5]) or not liveness.looksDead(heartbeat, liveness.isPresent(ARGV[3])) then
  return 0
end

local recovered = ledger.recover(suspect, ledger.holdings(suspect, 2 ^ 31))
redis.call('HDEL', keys.workers, suspect)
structure.dismiss(suspect)
return recovered
