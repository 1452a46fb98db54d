#!lua flags=allow-oom
-- Deregisters a worker and releases what it holds, with no attempt spent.
-- Gives how many messages it released. Call again until it is 0 for a consumer of any size.

local keys = require('keys')
local caller = require('caller')
local ledger = require('ledger')
local structure = require('$structure')

redis.call('HDEL', keys.workers, caller.worker)
local tokens = ledger.holdings(caller.worker, 25000)
for _, token in ipairs(tokens) do
  ledger.release(caller.worker, token)
end
structure.dismiss(caller.worker)
return #tokens
