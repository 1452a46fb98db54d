#!lua flags=allow-oom
-- Redrives or purges dead letters.
-- ARGV: 'redrive' or 'purge', the latest time of death to clear, tokens
-- Gives how many it cleared.

local keys = require('keys')
local signal = require('redis/signal')
local updateExpiry = require('expiry')
local ledger = require('ledger')

local cleared = 0
for at = 5, #ARGV do
  local diedAt = redis.call('ZSCORE', keys.dead, ARGV[at])
  if diedAt and tonumber(diedAt) <= tonumber(ARGV[4]) then
    ledger.clearDead(ARGV[at], ARGV[3] == 'redrive')
    cleared = cleared + 1
  end
end
if cleared > 0 and ARGV[3] == 'redrive' then
  signal.send(keys.bell)
end
updateExpiry()
return cleared
