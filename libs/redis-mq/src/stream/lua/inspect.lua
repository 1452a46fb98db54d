-- A consumer group as the admin sees it. With no such group, the whole stream is waiting.

local function cursorOf(info)
  return info and info['last-delivered-id'] or '0-0'
end

function structure.timeOf(token)
  return tonumber(string.match(token, '%d+'))
end

function structure.count()
  local stream, info = streamInfo(source), groupsOf(source)[group]
  local behind = tonumber(redis.call('HGET', lanes, 'behind') or 0)
  if not info then
    return behind + (stream and stream.length or 0), 0
  end

  local active = info.pending
  for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', source, group)) do
    local consumer = toMap(flat)
    active = active - (consumer.name == LEDGER_CONSUMER and consumer.pending or 0)
  end

  local cursor = info['last-delivered-id']
  if stream.length == 0 or not isBefore(cursor, stream['last-generated-id']) then
    return behind, active
  elseif isBefore(cursor, stream['recorded-first-entry-id']) then
    return behind + stream.length, active
  end
  -- Redis's own `lag` is wrong after a deletion and, before 7.4, after any restart or failover.
  local foreignRemovals = stream['entries-added'] - stream.length - (redis.call('HGET', history, 'trimmed') or 0)
  local snapshot = {
    cursor = cursor,
    first = stream['recorded-first-entry-id'],
    last = stream['last-generated-id'],
    lastDeleted = stream['max-deleted-entry-id'],
    added = stream['entries-added'],
    length = stream.length,
    foreignRemovals = foreignRemovals,
  }
  return behind, active, cjson.encode(snapshot)
end

function structure.report()
  local first = redis.call('XRANGE', source, '(' .. cursorOf(groupsOf(source)[group]), '+', 'COUNT', 1)[1]
  local since = first and structure.timeOf(first[1])
  -- What waits behind a failing key is no longer unread, but it is pending, after that key's head.
  if redis.call('HEXISTS', lanes, 'behind') == 1 then
    local oldest = pending('-', '+', 1, LEDGER_CONSUMER)[1]
    since = oldest and structure.timeOf(oldest[1]) or since
  end
  return 0, since
end

-- Shows what waits in lanes behind their heads, as far as the first 20,000 entries in the ledger go.
local function peekLanes(offset, limit, show)
  local heads, passed = {}, 0
  for _, field in ipairs(redis.call('HKEYS', held)) do
    heads[string.match(field, '%S+$')] = true
  end
  for _, entry in ipairs(pending('-', '+', 20000, LEDGER_CONSUMER)) do
    local token = entry[1]
    if passed < offset + limit and not heads[token] and not redis.call('ZSCORE', due, token) then
      passed = passed + 1
      if passed > offset then
        show(token, structure.read(token))
      end
    end
  end
end

function structure.peek(offset, limit, show)
  local behind = tonumber(redis.call('HGET', lanes, 'behind') or 0)
  if offset < behind then
    peekLanes(offset, limit, show)
  end
  offset, limit = math.max(offset - behind, 0), limit - math.max(behind - offset, 0)
  if limit <= 0 then
    return
  end
  local cursor = cursorOf(groupsOf(source)[group])
  local entries = redis.call('XRANGE', source, '(' .. cursor, '+', 'COUNT', offset + limit)
  for i = offset + 1, #entries do
    show(entries[i][1], entries[i][2])
  end
end
