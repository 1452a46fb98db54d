#!lua flags=allow-oom
-- Deletes a queue and its ledger.
-- ARGV: the most messages that may be waiting in it, or '' to delete it whatever it holds
-- Gives 1 if it did.

local keys = require('keys')
local structure = require('$structure')
local inspector = require('$inspector')

if ARGV[3] ~= '' then
  local isUnfinished = redis.call('EXISTS', keys.held, keys.due, keys.dead, structure.schedule or keys.held) > 0
  if isUnfinished or inspector.report().waiting > tonumber(ARGV[3]) then
    return 0
  end
end
redis.call('UNLINK', keys.state, keys.workers, keys.held, keys.due, keys.dead, keys.records, keys.bodies, keys.stacks, keys.rate)
inspector.remove()
return 1
