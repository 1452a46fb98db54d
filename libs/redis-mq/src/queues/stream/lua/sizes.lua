-- Redis does not say how many bytes a part of a stream has, so entries are measured as they are read.
--
-- In `history`: `measured`, the last id so far; `bytes`, the total up to it; `marked`, that total at the
-- last mark; and `spacing`, the bytes between marks. `marks` is a sorted set: id -> the total up to it.

local keys = require('keys')
local clock = require('redis/clock')
local stream = require('stream')

-- About what Redis keeps for an entry besides its fields.
local OVERHEAD = 8
-- Marks per `maxBytes`, so that the limit is met to within about 3%.
local MARKS = 32

local sizes = {}

-- Takes the ids and sizes of the entries that follow `after`. Does nothing until `watch` has begun.
function sizes.add(after, ids, bytes)
  if #ids == 0 then
    return
  end
  local measured, total, marked, spacing = unpack(redis.call('HMGET', keys.history, 'measured', 'bytes', 'marked', 'spacing'))
  local isNew = measured == after
  total, marked, spacing = tonumber(total), tonumber(marked), tonumber(spacing)
  for i = 1, measured and #ids or 0 do
    if isNew then
      total = total + bytes[i] + OVERHEAD
      if total - marked >= spacing then
        marked = total
        redis.call('ZADD', keys.marks, total, ids[i])
      end
    end
    isNew = isNew or ids[i] == measured
  end
  if isNew then
    redis.call('HSET', keys.history, 'measured', ids[#ids], 'bytes', clock.digits(total), 'marked', clock.digits(marked))
  end
end

-- Measures what no read has, up to the id `last`. Gives whether more is left.
function sizes.watch(known, maxBytes, last)
  if not known.measured then
    redis.call('UNLINK', keys.marks)
    redis.call('HSET', keys.history, 'measured', '0-0', 'bytes', 0, 'marked', 0)
  end
  local spacing, after = clock.digits(maxBytes / MARKS), known.measured or '0-0'
  if known.spacing ~= spacing then
    redis.call('HSET', keys.history, 'spacing', spacing)
  end
  if not stream.isBefore(after, last) then
    return false
  end
  local ids, _, bytes, hasMore = stream.read('(' .. after, last, 10000)
  sizes.add(after, ids, bytes)
  if not hasMore then
    redis.call('HSET', keys.history, 'measured', last)
  end
  return hasMore
end

local function markAt(rank)
  local id, total = unpack(redis.call('ZRANGE', keys.marks, rank, rank, 'WITHSCORES'))
  return id, tonumber(total)
end

-- The total at the last mark before the id `needed`, if given.
local function totalBefore(needed)
  local low, high, found = 0, redis.call('ZCARD', keys.marks) - 1, 0
  while low <= high do
    local middle = math.ceil((low + high) / 2)
    local id, total = markAt(middle)
    if not needed or stream.isBefore(id, needed) then
      low, found = middle + 1, total
    else
      high = middle - 1
    end
  end
  return found
end

-- The last id to drop so that what is before `needed` has at most `maxBytes`, and at least `excess`
-- bytes go. Nil if nothing need go, and false if all must.
function sizes.cutoff(needed, maxBytes, excess)
  local total = totalBefore(needed)
  local target = total - maxBytes
  if excess > 0 then
    target = math.max(target, (select(2, markAt(0)) or 0) + excess)
  end
  if target <= 0 then
    return nil
  end
  redis.call('ZREMRANGEBYSCORE', keys.marks, '-inf', '(' .. clock.digits(math.min(target, total)))
  return (target <= total or excess <= 0) and markAt(0)
end

return sizes
