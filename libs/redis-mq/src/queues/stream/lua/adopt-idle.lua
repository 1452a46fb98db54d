#!lua flags=allow-oom
-- Looks after consumers that have no heartbeat: those of other programs, and workers that were
-- deregistered. Their entries are taken over once idle for a lease, and then they are removed.
-- ARGV: lease
-- Gives how many entries are ready again.

local keys = require('keys')
local toMap = require('redis/to-map')
local ledger = require('engine/ledger/ledger')
local group = require('group')
local structure = require('structure')

local lease, adopted = tonumber(ARGV[3]), 0
group.lastDelivered() -- Fails if the group is gone.

for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', keys.queue, group.name)) do
  local consumer = toMap(flat)
  local name = consumer.name
  if name == group.LEDGER_CONSUMER then
    structure.dismiss(name)
  elseif redis.call('HEXISTS', keys.workers, name) == 0 then
    adopted = adopted + ledger.recover(name, group.pendingIds('IDLE', lease, '-', '+', 1000, name))
    if consumer.idle > lease then
      structure.dismiss(name)
    end
  end
end
return adopted
