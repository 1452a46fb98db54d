#!lua flags=allow-oom
-- One step of deleting the messages that wait: for a retry, for their time or for a worker.
-- ARGV: the most to delete
-- Gives how many it deleted.

local keys = require('keys')
local updateExpiry = require('expiry')
local ledger = require('ledger')
local inspector = require('$inspector')

local count = tonumber(ARGV[3])
-- The structure first, since the end of a message may let another start that waits behind it.
local cleared = inspector.clear(count)
local due = cleared < count and redis.call('ZRANGE', keys.due, 0, count - cleared - 1) or {}
for _, token in ipairs(due) do
  redis.call('ZREM', keys.due, token)
  ledger.forget(token, 'superseded')
end
updateExpiry()
return cleared + #due
