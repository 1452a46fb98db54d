-- Redis does not say how many bytes a part of a stream has. So entries are measured as this library
-- writes them, and those of other programs as it reads them.
--
-- In `history`: `measured`, the last id so far; `bytes`, the total up to it; `marked`, that total at the
-- last mark; `spacing`, the bytes between marks; `medium` and `large`, the last id of such a size; and
-- `gapAt`, a `measured` that entries are known to follow. `marks` is a sorted set: id -> the total up to it.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local stream = require('stream')

-- About what Redis keeps for an entry besides its fields.
local OVERHEAD = 8
-- Marks per `maxBytes`, so that the limit is met to within about 3%.
local MARKS = 32
-- The spacing until a budget is known.
local FIRST_SPACING = 256 * 1024
local MEDIUM, LARGE = 4 * 1024, 32 * 1024

local sizes = {}

function sizes.begin(spacing)
  redis.call('UNLINK', keys.marks)
  redis.call('HDEL', keys.history, 'gapAt')
  redis.call('HSET', keys.history, 'measured', '0-0', 'bytes', 0, 'marked', 0, 'spacing', spacing or FIRST_SPACING)
end

-- Also drops two marks of entries that are gone, for streams that something else trims.
local function mark(id, total)
  for _, oldest in ipairs(redis.call('ZRANGE', keys.marks, 1, 2)) do
    if #redis.call('XREVRANGE', keys.queue, oldest, '-', 'COUNT', 1) == 0 then
      redis.call('ZREMRANGEBYRANK', keys.marks, 0, 0)
    end
  end
  redis.call('ZADD', keys.marks, total, id)
  redis.call('HSET', keys.history, 'marked', total)
end

-- The index of the first of `ids`, which follow `after`, that comes after `measured`, if none is missing in between.
local function indexAfter(measured, after, ids)
  if measured == after then
    return 1
  elseif not measured or not stream.isBefore(measured, ids[#ids]) then
    return nil
  end
  for i = 1, #ids do
    if ids[i] == measured then
      return i + 1
    end
  end
end

local function readTally()
  return redis.call('HMGET', keys.history, 'measured', 'bytes', 'marked', 'spacing', 'gapAt')
end

-- Takes the ids and sizes of the entries that follow `after`, and the tally if it is at hand.
-- Does nothing until measuring has begun.
function sizes.add(after, ids, bytes, tally)
  if #ids == 0 then
    return
  end
  tally = tally or readTally()
  local first = indexAfter(tally[1], after, ids)
  if not first then
    return
  end
  local total, marked, spacing, medium, large = tonumber(tally[2]), tonumber(tally[3]), tonumber(tally[4]), nil, nil
  for i = first, #ids do
    local size = bytes[i]
    total = total + size + OVERHEAD
    if size > LARGE then
      medium, large = ids[i], ids[i]
    elseif size > MEDIUM then
      medium = ids[i]
    end
    if total - marked >= spacing then
      marked = total
      mark(ids[i], total)
    end
  end
  redis.call('HSET', keys.history, 'measured', ids[#ids], 'bytes', total)
  if medium then
    redis.call('HSET', keys.history, 'medium', medium)
  end
  if large then
    redis.call('HSET', keys.history, 'large', large)
  end
end

-- The last id that is measured and the tally, if no entry follows it.
function sizes.measuredEnd()
  local tally = readTally()
  local measured = tally[1]
  if not measured or measured == tally[5] then
    return nil
  elseif #redis.call('XRANGE', keys.queue, '(' .. measured, '+', 'COUNT', '1') == 0 then
    return measured, tally
  end
  redis.call('HSET', keys.history, 'gapAt', measured)
end

-- How many of the entries after the id `after` are sure to fit the budget of one read.
function sizes.countThatFits(after)
  local medium, large = unpack(redis.call('HMGET', keys.history, 'medium', 'large'))
  if not sizes.measuredEnd() or (large and stream.isBefore(after, large)) then
    return 0
  end
  return budget.BYTES / ((medium and stream.isBefore(after, medium)) and LARGE or MEDIUM)
end

-- Measures what nothing else has, up to the id `last`. Gives whether more is left.
function sizes.watch(known, maxBytes, last)
  local spacing, after = clock.digits(maxBytes / MARKS), known.measured
  if not after or maxBytes / MARKS < math.min(known.spacing, FIRST_SPACING) / 2 then
    sizes.begin(spacing)
    after = '0-0'
  elseif known.spacing ~= spacing then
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
