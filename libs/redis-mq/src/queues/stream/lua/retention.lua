-- Drops history that every group has acknowledged.
--
-- `history` is a hash beside the stream: `ours` if this library began it; `named`, the retention
-- last named by a send or handler; `module` if some app has one of its own; `trimmed`, the entries
-- dropped here; and `first` and `added`, by which a later stream of the same name is told apart.

local keys = require('keys')
local clock = require('redis/clock')
local toMap = require('redis/to-map')
local deleteAcknowledged = require('delete-acknowledged')
local readers = require('readers')
local sizes = require('sizes')
local stream = require('stream')

local earlier, later, isBefore, successor = stream.earlier, stream.later, stream.isBefore, stream.successor

local DEFAULT_AGE, DEFAULT_BYTES = 24 * 60 * 60 * 1000, 64 * 1024 * 1024
-- Entries per call: whole nodes go at once, so this is about a millisecond.
local TRIM_STEP = 50000

-- The first id that some group still needs, the first that some has not read, and the last that any has.
-- Nil if there is no group.
local function groupBounds()
  local needed, unread, last
  for name, info in pairs(stream.groups()) do
    local cursor = info['last-delivered-id']
    unread = earlier(unread, successor(cursor))
    last = later(last, cursor)
    if info.pending > 0 then
      needed = earlier(needed, redis.call('XPENDING', keys.queue, name, '-', '+', 1)[1][1])
    end
  end
  return earlier(needed, unread), unread, last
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
  if removed > TRIM_STEP / 2 then
    return removed
  end
  return removed + redis.call('XTRIM', keys.queue, 'MINID', id)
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
  if #rest == 0 then
    return removed
  end
  return removed + redis.call('XTRIM', keys.queue, 'MINID', successor(rest[#rest][1]))
end

local function cutoffByAge(maxAge)
  return clock.digits(math.max(clock.now - maxAge, 0)) .. '-0'
end

local function applySet(retention, known, info)
  local last = info['last-generated-id']
  local needed, _, lastRead = groupBounds()
  local cutoff, isMeasuring = retention.maxAge and cutoffByAge(retention.maxAge), false
  if retention.maxBytes then
    isMeasuring = sizes.catchUp(known, retention.maxBytes, lastRead or last)
    cutoff = later(cutoff, sizes.cutoff(needed or successor(last), retention.maxBytes, 0))
  end
  local removed = cutoff and trimBefore(earlier(needed, cutoff)) or 0
  return removed + (retention.maxLength and trimToLength(retention.maxLength, needed) or 0), isMeasuring
end

local function applyDefault(maxBytes, known, info, isRefused, excess)
  local needed, unreadByGroups, lastRead = groupBounds()
  local unreadByReaders, needsNoHistory = readers.firstUnread(isRefused)
  -- With no group, entries may be waiting for one. They go only for lack of memory, once broadcast.
  if not (needed or needsNoHistory) then
    return 0
  end
  local unread = earlier(unreadByGroups, unreadByReaders)
  local isHeld = isBefore(unread, unreadByGroups or successor(info['last-generated-id']))
  local toFree = 0
  if excess and info.length > 0 and isBefore(info['recorded-first-entry-id'], unread) then
    toFree = excess()
  end
  if not needed then
    return toFree > 0 and trimBefore(unread) or 0, false, isHeld
  end

  local hasMore = sizes.catchUp(known, maxBytes, lastRead)
  local bySize = sizes.cutoff(unread, maxBytes, toFree)
  local removed = trimBefore(earlier(earlier(needed, unread), later(cutoffByAge(DEFAULT_AGE), bySize)))
  if bySize and removed <= TRIM_STEP / 2 and not hasMore and isBefore(needed, bySize) then
    local deleted
    deleted, hasMore = deleteAcknowledged(known, bySize)
    removed = removed + deleted
  end
  return removed, hasMore, isHeld
end

-- `asked` is JSON: { named, module }, each a retention if set, and the count of `partitions` that share the
-- default. `excess()` gives the bytes that Redis is short of.
-- Gives how many entries went, whether more will, whether a broadcast reader holds some back, and the age that it keeps to.
return function(asked, isRefused, excess)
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
    remember(known, 'added', clock.digits(info['entries-added']))
  end

  local retention, removed, hasMore, isHeld = asked.module, 0, false, false
  if known.named then
    retention = cjson.decode(known.named)
  end
  local maxAge = retention and retention.maxAge
  if retention then
    removed, hasMore = applySet(retention, known, info)
  elseif known.ours and not known.named and not known.module then
    -- Another app's module setting is that app's to apply. Here it only holds off the default.
    removed, hasMore, isHeld = applyDefault(DEFAULT_BYTES / (asked.partitions or 1), known, info, isRefused, excess)
    maxAge = DEFAULT_AGE
  end
  if removed > 0 then
    redis.call('HINCRBY', keys.history, 'trimmed', removed)
  end
  return removed, hasMore or removed > TRIM_STEP / 2, isHeld, maxAge
end
