#!lua
-- The quick fetch of a worker that had read everything: the first few new entries, and nothing from the ledger.
-- ARGV: count
-- Gives the entries, the ms until a message is due again or -1 and, if there are no more, the group's position.
-- Gives nothing where fetch.lua must decide.

local keys = require('keys')
local caller = require('engine/ledger/caller')

local MOST_ENTRIES, MOST_BYTES = 8, 16 * 1024

caller.assertRegistered()
local state = redis.call('HMGET', keys.state, 'paused', 'overdraft')
local hasTrouble = redis.call('EXISTS', keys.due, keys.dead, keys.rewound) > 0
local dueIn = hasTrouble and require('redis/clock').dueIn(keys.due) or -1
if require('oom') or state[1] or state[2] or dueIn == 0 then
  return nil
end

local entries, ids, bytes, isAll = {}, {}, 0, false
while not isAll and #ids < math.min(ARGV[3], MOST_ENTRIES) and bytes < MOST_BYTES do
  local reply = redis.call('XREADGROUP', 'GROUP', caller.scope, caller.worker, 'COUNT', '1', 'STREAMS', keys.queue, '>')
  local entry = reply and reply[1][2][1]
  isAll = not entry
  if entry then
    entries[#ids + 1], ids[#ids + 1], bytes = entry, entry[1], bytes + #table.concat(entry[2])
  end
end
if hasTrouble then
  require('rewound').forgetEarlierRuns(ids)
end
return { entries, dueIn, isAll and (ids[#ids] or require('group').lastDelivered()) }
