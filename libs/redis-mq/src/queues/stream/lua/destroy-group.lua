#!lua flags=allow-oom
-- One step of destroying a group and its ledger.
-- ARGV: 1 to do so even if it has unfinished messages or dead letters
-- Gives 1 if the group existed, 0 if not, or -1 if it was spared; and 1 when it is done.

local keys = require('keys')
local unlinkLedger = require('engine/ledger/unlink-ledger')
local group = require('group')
local stream = require('stream')

local STEP = 5000

local info = stream.groups()[group.name]
local isInUse = (info and info.pending > 0) or redis.call('EXISTS', keys.held, keys.due, keys.dead, keys.rewound) > 0
if isInUse and ARGV[3] ~= '1' then
  return { -1, 1 }
end
-- XGROUP DESTROY would free the whole pending list in one go.
if info and info.pending > 10 * STEP then
  redis.call('XACK', keys.queue, group.name, unpack(group.pendingIds('-', '+', STEP)))
  return { 0, 0 }
end
if info then
  redis.call('XGROUP', 'DESTROY', keys.queue, group.name)
end
unlinkLedger()
redis.call('UNLINK', keys.rewound, keys.lanes)
return { info and 1 or 0, 1 }
