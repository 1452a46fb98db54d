-- The jobs that wait. Those of one priority and key form a line, and the lines of one priority take turns.
--
-- A line is named '<priority in 8 hex digits><length of key>:<key>'. `waiting` goes by its members: '<line><token>',
-- with '<due time in microseconds>>' before the token of a job that was scheduled. A line that has jobs is in
-- `turns` or, while its key is at a limit, in `parked`; the key is then in `throttled` if it waits for a time.

local keys = require('keys')
local signal = require('redis/signal')
local clock = require('redis/clock')
local scoreAll = require('redis/score-all')
local facts = require('facts')
local turns = require('turns')

-- In place of a priority, for the line of an id whose jobs wait for another of that id. It has no turn.
local BLOCKED = '~~~~~~~~'
local PLACE_LENGTH = #'1700000000000000>'
local KEYLESS_LENGTH = #'800000000:'
-- Lines that one script looks at, since any number of them may have to be parked.
local MOST_VISITS = 1500

local lines = {}

local function lineOf(job, key)
  key = key or ''
  return string.format('%08x', (job.priority or 0) + 2 ^ 31) .. #key .. ':' .. key
end

local function keyOf(line)
  return string.sub(line, string.find(line, ':', 9, true) + 1)
end

-- The key first, so that its lines are together.
local function parkedName(line)
  return string.sub(line, 9) .. string.sub(line, 1, 8)
end

local function blockedLine(id)
  return BLOCKED .. #id .. ':' .. id
end

local function placeOf(job)
  return job.dueAt and clock.digits(job.dueAt * 1000) .. '>' or ''
end

local function first(line, count)
  return redis.call('ZRANGE', keys.waiting, '[' .. line, '(' .. line .. '\255', 'BYLEX', 'LIMIT', '0', count)
end

local function tokenAfter(member, length)
  local hasDueTime = string.sub(member, length + PLACE_LENGTH, length + PLACE_LENGTH) == '>'
  return string.sub(member, length + 1 + (hasDueTime and PLACE_LENGTH or 0))
end

local function lengthOfLine(member)
  local colon = string.find(member, ':', 9, true)
  return colon + string.sub(member, 9, colon - 1)
end

local function callWith(command, key, arguments)
  return #arguments > 0 and redis.call(command, key, unpack(arguments))
end

function lines.tokenOf(member)
  return tokenAfter(member, lengthOfLine(member))
end

-- Takes tokens that share their facts and key.
function lines.join(tokens, job, key)
  local line = lineOf(job, key)
  scoreAll(keys.waiting, '0', tokens, line .. placeOf(job))
  -- A line that has a turn has woken the workers already.
  if not redis.call('ZSCORE', keys.turns, line) and not redis.call('ZSCORE', keys.parked, parkedName(line)) then
    turns.add(line)
    signal.send(keys.bell)
  end
end

function lines.block(token, id)
  redis.call('ZADD', keys.waiting, 0, blockedLine(id) .. token)
end

-- The first `count` jobs that wait for another of their id, or all for -1.
function lines.blocked(id, count)
  local tokens = first(blockedLine(id), count)
  for i = 1, #tokens do
    tokens[i] = lines.tokenOf(tokens[i])
  end
  return tokens
end

-- Gives the most urgent parked line of a key its turns again. Each that empties passes this on to the next.
function lines.unpark(key)
  local name = #key .. ':' .. key
  local member = redis.call('ZRANGE', keys.parked, '[' .. name, '(' .. name .. '\255', 'BYLEX', 'LIMIT', '0', '1')[1]
  redis.call('ZREM', keys.throttled, key)
  if member then
    redis.call('ZREM', keys.parked, member)
    turns.add(string.sub(member, -8) .. name)
    signal.send(keys.bell)
  end
end

local function park(line, wakeAt)
  redis.call('ZADD', keys.parked, '0', parkedName(line))
  redis.call('ZREM', keys.turns, line)
  if wakeAt then
    redis.call('ZADD', keys.throttled, wakeAt, keyOf(line))
  end
end

function lines.leave(token, job, id)
  local line = lineOf(job, facts.keyOf(token))
  if id and redis.call('ZREM', keys.waiting, blockedLine(id) .. token) == 1 then
    return
  elseif redis.call('ZREM', keys.waiting, line .. placeOf(job) .. token) == 1 and #first(line, 1) == 0 then
    redis.call('ZREM', keys.turns, line)
    redis.call('ZREM', keys.parked, parkedName(line))
    lines.unpark(keyOf(line))
  end
end

-- Gives a turn to each line of the best priority, until `tokens` has `count`. Gives how many lines had one.
local function takeRound(tokens, count, admit)
  local ahead = redis.call('ZRANGE', keys.turns, '0', count - #tokens)
  local priority = ahead[1] and string.sub(ahead[1], 1, 8)
  local isAlone = not ahead[2] or string.sub(ahead[2], 1, 8) ~= priority
  local share = isAlone and count - #tokens or 1
  local visited, taken, emptied, moved, limit = 0, {}, {}, {}, tostring(share + 1)
  for _, line in ipairs(ahead) do
    if #tokens == count or string.sub(line, 1, 8) ~= priority then
      break
    end
    local members = first(line, limit)
    local granted, isAtLimit, wakeAt = math.min(share, #members), false, nil
    if admit and #line > KEYLESS_LENGTH then
      granted, isAtLimit, wakeAt = admit(keyOf(line), granted)
    end
    for i = 1, granted do
      taken[#taken + 1], tokens[#tokens + 1] = members[i], tokenAfter(members[i], #line)
    end
    if granted == #members then
      emptied[#emptied + 1] = line
    elseif isAtLimit then
      park(line, wakeAt)
    elseif not isAlone then
      moved[#moved + 1], moved[#moved + 2] = turns.last(priority), line
    end
    visited = visited + 1
  end
  callWith('ZREM', keys.waiting, taken)
  callWith('ZADD', keys.turns, moved)
  if callWith('ZREM', keys.turns, emptied) and redis.call('EXISTS', keys.parked) == 1 then
    for _, line in ipairs(emptied) do
      lines.unpark(keyOf(line))
    end
  end
  return visited
end

local visits = 0

-- Removes and gives the next tokens to run. `admit(key, count)`, if given, is `limits.admit`.
function lines.take(count, admit)
  local tokens = {}
  repeat
    local visited = takeRound(tokens, count, admit)
    visits = visits + visited
  until visited == 0 or #tokens == count or visits > MOST_VISITS
  return tokens
end

-- Gives (key, count) for some of the lines after `line`, and the last of them if there may be more.
function lines.count(line, limit)
  local counts = {}
  while #counts < 2 * limit do
    local after = line == '' and '-' or '(' .. line .. '\255'
    local member = redis.call('ZRANGE', keys.waiting, after, '(' .. BLOCKED, 'BYLEX', 'LIMIT', 0, 1)[1]
    if not member then
      return counts, false
    end
    line = string.sub(member, 1, lengthOfLine(member))
    local count = redis.call('ZLEXCOUNT', keys.waiting, '[' .. line, '(' .. line .. '\255')
    counts[#counts + 1], counts[#counts + 2] = keyOf(line), count
  end
  return counts, line
end

-- When the oldest became due of the jobs at the head of the first few lines and of the last.
function lines.since()
  local some, since = redis.call('ZRANGE', keys.turns, 0, 9), nil
  some[#some + 1] = redis.call('ZRANGE', keys.turns, -1, -1)[1]
  for _, line in ipairs(some) do
    local micros = string.sub(first(line, 1)[1] or '', #line + 1, #line + 16)
    if tonumber(micros) then
      since = math.min(since or math.huge, micros / 1000)
    end
  end
  return since
end

return lines
