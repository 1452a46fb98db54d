-- The consumer group that a ledger belongs to.
--
-- A new entry is held in the group's own pending list, under its worker. One that is to run again
-- stays pending, so that nothing trims it, but under a consumer of ours that never dies.

local keys = require('keys')
local caller = require('engine/ledger/caller')
local records = require('engine/ledger/records')
local stream = require('stream')

local group = { name = caller.scope, LEDGER_CONSUMER = 'mq:ledger' }

-- The arguments of XPENDING. A group that has been destroyed holds nothing.
function group.pending(...)
  local entries = redis.pcall('XPENDING', keys.queue, group.name, ...)
  return entries.err and {} or entries
end

function group.pendingIds(...)
  local ids = {}
  for i, entry in ipairs(group.pending(...)) do
    ids[i] = entry[1]
  end
  return ids
end

function group.lastDelivered()
  local info = stream.groups()[group.name] or error(redis.error_reply('NOGROUP The group no longer exists'))
  return info['last-delivered-id']
end

-- The score that keeps ready entries in the order of the stream.
function group.rank(token)
  local time, sequence = string.match(token, '(%d+)-(%d+)')
  return math.min(time * 1001 + math.min(sequence, 1000) - 2 ^ 53, 0)
end

-- An entry that was read anew, after a rewind, is no longer a dead letter.
function group.revive(tokens)
  if redis.call('EXISTS', keys.dead) == 1 and redis.call('ZREM', keys.dead, unpack(tokens)) > 0 then
    records.delete(unpack(tokens))
  end
end

return group
