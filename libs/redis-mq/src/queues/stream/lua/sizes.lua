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

local function readTally()
  return redis.call('HMGET', keys.history, 'measured', 'bytes', 'marked', 'spacing', 'gapAt')
end

-- Starts measuring anew, and gives the tally.
function sizes.begin(spacing)
  redis.call('UNLINK', keys.marks)
  redis.call('HDEL', keys.history, 'gapAt')
  redis.call('HSET', keys.history, 'measured', '0-0', 'bytes', 0, 'marked', 0, 'spacing', spacing or FIRST_SPACING)
  return readTally()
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

-- Adds entries to the tally. The one at the index `first` must directly follow the last that is measured.
function sizes.append(tally, ids, bytes, first)
  local total, nextMark, medium, large = tally[2], tally[3] + tally[4], nil, nil
  for i = first, #ids do
    local size = bytes[i]
    total = total + size + OVERHEAD
    if size > LARGE then
      medium, large = ids[i], ids[i]
    elseif size > MEDIUM then
      medium = ids[i]
    end
    if total >= nextMark then
      nextMark = total + tally[4]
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

local function isNothingBetween(id, bound)
  return #redis.call('XREVRANGE', keys.queue, bound, '(' .. id, 'COUNT', '1') == 0
end

-- Takes the ids and sizes of entries that were just read, and the id that they follow if it is known.
-- Measures those that are new to the tally, unless that would leave a gap or measuring has not begun.
function sizes.noteRead(ids, bytes, after)
  local tally = #ids > 0 and readTally()
  local measured = tally and tally[1]
  if not measured or not stream.isBefore(measured, ids[#ids]) then
    return
  end
  local first = 1
  while not stream.isBefore(measured, ids[first]) do
    first = first + 1
  end
  if first > 1 or after == measured or (not after and isNothingBetween(measured, '(' .. ids[1])) then
    sizes.append(tally, ids, bytes, first)
  end
end

-- Gives the tally if it reaches the end of the stream. A gap is noted, since finding it copies an entry.
function sizes.completeTally()
  local tally = readTally()
  local measured = tally[1]
  if not measured or measured == tally[5] then
    return nil
  elseif isNothingBetween(measured, '+') then
    return tally
  end
  redis.call('HSET', keys.history, 'gapAt', measured)
end

-- How many of the entries after the id `after` are sure to fit the budget of one read.
function sizes.countThatFits(after)
  local medium, large = unpack(redis.call('HMGET', keys.history, 'medium', 'large'))
  if not sizes.completeTally() or (large and stream.isBefore(after, large)) then
    return 0
  end
  return budget.BYTES / ((medium and stream.isBefore(after, medium)) and LARGE or MEDIUM)
end

-- Measures what nothing else has, up to the id `last`. Gives whether more is left.
function sizes.catchUp(known, maxBytes, last)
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
  sizes.noteRead(ids, bytes, after)
  if not hasMore then
    redis.call('HSET', keys.history, 'measured', last)
  end
  return hasMore
end

local function markAt(rank)
  local id, total = unpack(redis.call('ZRANGE', keys.marks, rank, rank, 'WITHSCORES'))
  return id, tonumber(total)
end

-- The total at the last mark before the id `bound`.
local function totalBefore(bound)
  local low, high, found = 0, redis.call('ZCARD', keys.marks) - 1, 0
  while low <= high do
    local middle = math.ceil((low + high) / 2)
    local id, total = markAt(middle)
    if stream.isBefore(id, bound) then
      low, found = middle + 1, total
    else
      high = middle - 1
    end
  end
  return found
end

-- The first id to keep so that what is before the id `bound` has at most `maxBytes`, and at least `excess`
-- bytes go. Nil if nothing need go.
function sizes.cutoff(bound, maxBytes, excess)
  local total = totalBefore(bound)
  local target = total - maxBytes
  if excess > 0 then
    target = math.max(target, (select(2, markAt(0)) or 0) + excess)
  end
  if target <= 0 then
    return nil
  end
  redis.call('ZREMRANGEBYSCORE', keys.marks, '-inf', '(' .. clock.digits(math.min(target, total)))
  return target > total and bound or stream.successor(markAt(0))
end

return sizes
