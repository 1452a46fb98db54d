-- Drops history that every group has acknowledged.
--
-- `history` is a hash beside the stream: `ours` if this library began it; `named`, the retention
-- last named by a send or handler; `module` if some app has one of its own; `trimmed`, the entries
-- dropped here; and `first` and `added`, by which a later stream of the same name is told apart.

local keys = require('keys')
local clock = require('redis/clock')
local toMap = require('redis/to-map')
local sizes = require('sizes')
local stream = require('stream')

local digits, isBefore, successor = clock.digits, stream.isBefore, stream.successor

local DEFAULT_AGE, DEFAULT_BYTES = 24 * 60 * 60 * 1000, 64 * 1024 * 1024
-- Entries per call: whole nodes go at once, so this is about a millisecond.
local TRIM_STEP = 50000

local function earlier(a, b)
  return (a and (not b or isBefore(a, b))) and a or b
end

-- The first id that some group still needs, and the last that any has read. Nil if there is no group.
local function groupBounds()
  local first, last
  for name, info in pairs(stream.groups()) do
    local cursor = info['last-delivered-id']
    first = earlier(first, successor(cursor))
    if info.pending > 0 then
      first = earlier(first, redis.call('XPENDING', keys.queue, name, '-', '+', 1)[1][1])
    end
    last = (last and isBefore(cursor, last)) and last or cursor
  end
  return first, last
end

-- The same first id, with the running broadcast readers too.
local function withReaders(first)
  for name, place in pairs(toMap(redis.call('HGETALL', keys.readers))) do
    local id, expiresAt = string.match(place, '(%S+) (%d+)')
    if tonumber(expiresAt) > clock.now then
      first = earlier(first, successor(id))
    else
      redis.call('HDEL', keys.readers, name)
    end
  end
  return first
end

-- What is known of this very stream. It may have been deleted and begun again since the last look.
local function recall(info)
  local known = toMap(redis.call('HGETALL', keys.history))
  local first, added = info['recorded-first-entry-id'], info['entries-added']
  local hasMoved = info.length > 0 and known.first and known.first ~= '0-0' and first ~= known.first
  if added < tonumber(known.added or 0) or (hasMoved and (added == info.length or isBefore(first, known.first))) then
    redis.call('UNLINK', keys.history)
    return {}
  end
  return known
end

local function remember(known, field, value)
  if known[field] ~= value then
    known[field] = value
    redis.call('HSET', keys.history, field, value)
  end
end

local function trimBefore(id)
  local removed = redis.call('XTRIM', keys.queue, 'MINID', '~', id, 'LIMIT', TRIM_STEP)
  return removed > TRIM_STEP / 2 and removed or removed + redis.call('XTRIM', keys.queue, 'MINID', id)
end

local function trimToLength(length, needed)
  local excess = redis.call('XLEN', keys.queue) - length
  if excess <= 0 then
    return 0
  end
  local last = '18446744073709551615-0'
  local removed = redis.call('XTRIM', keys.queue, 'MINID', '~', needed or last, 'LIMIT', math.min(excess, TRIM_STEP))
  if removed == excess or removed > TRIM_STEP / 2 then
    return removed
  end
  -- Less than a node is left, so it is cheap to read up to the exact entry.
  local rest = redis.call('XRANGE', keys.queue, '-', '(' .. (needed or last), 'COUNT', math.min(excess - removed, 1000))
  return #rest == 0 and removed or removed + redis.call('XTRIM', keys.queue, 'MINID', successor(rest[#rest][1]))
end

-- `asked` is JSON: { named, module }, each a retention if set, and the count of `partitions` that share the
-- default. `excess()` gives the bytes that Redis is short of. Gives how many entries went, and whether more will.
return function(asked, excess)
  local info = stream.info()
  if not info then
    redis.call('UNLINK', keys.history, keys.marks)
    return 0, false
  end
  local known = recall(info)
  asked = cjson.decode(asked)
  if asked.named ~= nil then
    remember(known, 'named', cjson.encode(asked.named))
  end
  if asked.module ~= nil then
    remember(known, 'module', cjson.encode(asked.module))
  end
  if next(known) then
    remember(known, 'first', info['recorded-first-entry-id'])
    remember(known, 'added', digits(info['entries-added']))
  end

  -- Another app's module setting is that app's to apply. Here it only holds off the default.
  local needed, lastRead = groupBounds()
  local retention, toFree = asked.module, 0
  if known.named then
    retention = cjson.decode(known.named)
  elseif needed and known.ours and not known.module then
    retention = { maxAge = DEFAULT_AGE, maxBytes = DEFAULT_BYTES / (asked.partitions or 1) }
    needed = withReaders(needed)
    toFree = info.length > 0 and isBefore(info['recorded-first-entry-id'], needed) and excess and excess() or 0
  end
  if not retention then
    return 0, false
  end

  local removed, cutoff, isMeasuring = 0, nil, false
  if retention.maxAge then
    cutoff = digits(math.max(clock.now - retention.maxAge, 0)) .. '-0'
  end
  if retention.maxBytes then
    isMeasuring = sizes.watch(known, retention.maxBytes, lastRead or info['last-generated-id'])
    local last = sizes.cutoff(needed, retention.maxBytes, toFree)
    local bySize = last and successor(last) or last == false and (needed or successor(info['last-generated-id']))
    cutoff = (bySize and (not cutoff or isBefore(cutoff, bySize))) and bySize or cutoff
  end
  if cutoff then
    removed = trimBefore(earlier(needed, cutoff))
  end
  if retention.maxLength then
    removed = removed + trimToLength(retention.maxLength, needed)
  end
  if removed > 0 then
    redis.call('HINCRBY', keys.history, 'trimmed', removed)
  end
  return removed, isMeasuring or removed > TRIM_STEP / 2
end
