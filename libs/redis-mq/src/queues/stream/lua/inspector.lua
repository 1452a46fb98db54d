-- A consumer group as the admin sees it. With no such group, the whole stream is waiting.

local keys = require('keys')
local toMap = require('redis/to-map')
local heldTokens = require('engine/ledger/held-tokens')
local ledger = require('engine/ledger/ledger')
local group = require('group')
local lanes = require('lanes')
local segments = require('segments')
local stream = require('stream')
local structure = require('structure')

local inspector = {}

local own, behind = stream.groups()[group.name], lanes.behind()
local cursor = own and own['last-delivered-id'] or '0-0'

-- Gives how many entries are unread or, where they must be counted, 0 and the facts to count with.
-- Redis's own `lag` is wrong after a deletion and, before 7.4, after any restart or failover.
local function unread()
  local info = stream.info()
  if not info or info.length == 0 or not stream.isBefore(cursor, info['last-generated-id']) then
    return 0
  elseif stream.isBefore(cursor, info['recorded-first-entry-id']) then
    return info.length
  end
  return 0,
    cjson.encode({
      cursor = cursor,
      first = info['recorded-first-entry-id'],
      last = info['last-generated-id'],
      lastDeleted = info['max-deleted-entry-id'],
      added = info['entries-added'],
      length = info.length,
      foreignRemovals = info['entries-added'] - info.length - (redis.call('HGET', keys.history, 'trimmed') or 0),
    })
end

function inspector.report()
  local active = own and own.pending or 0
  for _, flat in ipairs(own and redis.call('XINFO', 'CONSUMERS', keys.queue, group.name) or {}) do
    local consumer = toMap(flat)
    active = active - (consumer.name == group.LEDGER_CONSUMER and consumer.pending or 0)
  end
  -- What waits behind a failing key is no longer unread, but it is pending, after that key's head.
  local oldest = behind > 0 and group.pending('-', '+', 1, group.LEDGER_CONSUMER)[1]
    or redis.call('XRANGE', keys.queue, '(' .. cursor, '+', 'COUNT', 1)[1]
  local count, facts = unread()
  local since = oldest and structure.timeOf(oldest[1])
  local otherReaders = own and own.consumers or redis.call('HLEN', keys.readers)
  return { waiting = behind + count, active = active, since = since, facts = facts, otherReaders = otherReaders }
end

function inspector.browse(segment, usual)
  return (segments.own[segment] or usual)(cursor)
end

-- The group skips its entries, which stay for other groups.
function inspector.clear(count)
  local dropped, heads = 0, behind > 0 and redis.call('ZRANGE', keys.due, 0, count - 1) or {}
  for _, token in ipairs(behind > 0 and heldTokens() or {}) do
    heads[#heads + 1] = token
  end
  for _, head in ipairs(heads) do
    while dropped < count do
      local follower = lanes.dropFollower(head)
      if not follower then
        break
      end
      ledger.forget(follower)
      dropped = dropped + 1
    end
  end
  local unreadIds = own and dropped < count and stream.read('(' .. cursor, '+', count - dropped) or {}
  if #unreadIds > 0 then
    redis.call('XGROUP', 'SETID', keys.queue, group.name, unreadIds[#unreadIds])
  end
  return dropped + #unreadIds
end

-- Its groups are destroyed first.
function inspector.remove()
  redis.call('UNLINK', keys.queue, keys.schedule, keys.payloads, keys.history, keys.marks, keys.readers)
end

return inspector
