#!lua flags=allow-oom
-- Destroys a group and its ledger.
-- ARGV: 1 to do so even if it has unfinished messages or dead letters
-- Gives 1 if the group existed, 0 if not, or -1 if it was spared.

local keys = require('keys')
local group = require('group')
local stream = require('stream')

local info = stream.groups()[group.name]
local isInUse = (info and info.pending > 0) or redis.call('EXISTS', keys.held, keys.due, keys.dead) > 0
if isInUse and ARGV[3] ~= '1' then
  return -1
end
if info then
  redis.call('XGROUP', 'DESTROY', keys.queue, group.name)
end
redis.call('UNLINK', keys.state, keys.workers, keys.held, keys.due, keys.records, keys.bodies, keys.dead, keys.lanes)
return info and 1 or 0
