-- A consumer group as the ledger sees it. A token is an entry id.

local keys = require('keys')
local base = require('engine/ledger/base-structure')
local caller = require('engine/ledger/caller')
local records = require('engine/ledger/records')
local group = require('group')
local lanes = require('lanes')
local stream = require('stream')

local structure = setmetatable({ schedule = keys.schedule, rank = group.rank }, { __index = base })

local function isPendingUnder(owner, token)
  return #group.pending(token, token, 1, owner) == 1
end

function structure.heldBy(owner, limit)
  return group.pendingIds('-', '+', limit, owner)
end

function structure.holds(owner, token)
  return base.holds(owner, token) or isPendingUnder(owner, token)
end

function structure.withdraw(owner, token)
  if redis.call('HDEL', keys.held, owner .. ' ' .. token) == 1 then
    return true
  end
  if not isPendingUnder(owner, token) then
    return false
  end
  redis.call('XCLAIM', keys.queue, group.name, group.LEDGER_CONSUMER, 0, token, 'JUSTID')
  group.revive({ token })
  return true
end

function structure.acknowledge(tokens)
  group.revive(tokens)
  return redis.call('XACK', keys.queue, group.name, unpack(tokens))
end

function structure.finish(token, record)
  redis.call('XACK', keys.queue, group.name, token)
  local lane = lanes.leave(token)
  if record then
    record.lane = lane
  end
end

function structure.clearDead(token, record, isRedriven)
  if isRedriven and record.lane then
    lanes.enter(record.lane, token)
    return true
  end
end

function structure.timeOf(token)
  return tonumber(string.match(token, '%d+'))
end

function structure.read(token)
  return base.read(token) or stream.fieldsOf(token)
end

-- Our leases are heartbeats. This is for other programs in the group, which go by idle time.
function structure.renew()
  for _, id in ipairs(group.pendingIds('IDLE', 100, '-', '+', 10000, caller.worker)) do
    -- XCLAIM would drop an entry that was trimmed while it runs.
    if stream.fieldsOf(id) then
      redis.call('XCLAIM', keys.queue, group.name, caller.worker, 0, id, 'JUSTID')
    end
  end
end

-- DELCONSUMER would discard pending entries for good, so it waits until there are none.
function structure.dismiss(owner)
  if #group.pending('-', '+', 1, owner) == 0 then
    redis.pcall('XGROUP', 'DELCONSUMER', keys.queue, group.name, owner)
  end
end

-- `mode` is 'ack', 'noack', or how many entries to show, unread, to an ordered worker.
-- Gives the entries and the id that the next ones follow: for an ordered worker, that these follow.
function structure.fetch(wanted, mode)
  if wanted == 0 then
    return false, 0
  end
  if tonumber(mode) then
    local cursor = group.lastDelivered()
    return { redis.call('XRANGE', keys.queue, '(' .. cursor, '+', 'COUNT', mode), cursor }, 0
  end
  local command = { 'XREADGROUP', 'GROUP', group.name, caller.worker, 'COUNT', wanted, 'STREAMS', keys.queue, '>' }
  if mode == 'noack' then
    table.insert(command, 7, 'NOACK')
  end
  local reply = redis.call(unpack(command))
  if not reply then
    return { {}, group.lastDelivered() }, 0
  end
  local entries = reply[1][2]
  records.count('handled', mode == 'noack' and #entries or 0)
  return { entries, entries[#entries][1] }, #entries
end

return structure
