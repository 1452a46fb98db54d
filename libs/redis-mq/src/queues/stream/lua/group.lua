-- The consumer group that a ledger belongs to.
--
-- A new entry is held in the group's own pending list, under its worker. One that is to run again
-- stays pending, so that nothing trims it, but under a consumer of ours that is never taken for dead.

local keys = require('keys')
local caller = require('engine/ledger/caller')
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

local lastDelivered

-- Fails if the group is gone. After a read that found entries, it costs no command.
function group.lastDelivered()
  if not lastDelivered then
    local info = stream.groups()[group.name] or error(redis.error_reply('NOGROUP The group no longer exists'))
    lastDelivered = info['last-delivered-id']
  end
  return lastDelivered
end

-- Delivers new entries to a consumer, and gives them as `stream.collect` does.
function group.read(consumer, wanted, isNoAck)
  local command = { 'XREADGROUP', 'GROUP', group.name, consumer, 'COUNT', 0, 'STREAMS', keys.queue, '>' }
  if isNoAck then
    table.insert(command, 7, 'NOACK')
  end
  local ids, fields, sizes, hasMore = stream.collect(wanted, function(count)
    command[6] = count
    local reply = redis.call(unpack(command))
    return reply and reply[1][2] or {}
  end)
  lastDelivered = ids[#ids] or lastDelivered
  return ids, fields, sizes, hasMore
end

local generation

-- Rises whenever the ledger's consumer has to be made anew, since deleting it drops its entries.
function group.generation()
  if not generation then
    local isNew = redis.pcall('XGROUP', 'CREATECONSUMER', keys.queue, group.name, group.LEDGER_CONSUMER) ~= 0
    generation = redis.call('HINCRBY', keys.state, 'generation', isNew and 1 or 0)
  end
  return generation
end

-- The score that keeps ready entries in the order of the stream.
function group.rank(token)
  local time, sequence = string.match(token, '(%d+)-(%d+)')
  return math.min(time * 1001 + math.min(sequence, 1000) - 2 ^ 53, 0)
end

return group
