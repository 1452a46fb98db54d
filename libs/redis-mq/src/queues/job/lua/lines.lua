-- The jobs that wait. Those of one priority and key form a line, and the lines of one priority take turns.
--
-- A line is named '<priority in 8 hex digits><length of key>:<key>'. Both sorted sets go by their members:
-- `waiting` has '<line><token>', with '<due time in microseconds>>' before the token of a job that was
-- scheduled, and `turns` has the name of each line with a serial after the priority.
-- `lines` maps a line to its member of `turns`. A line with no job is in none of them.
-- A line whose key is at a limit has no turn. It is in `parked`, and the key in `throttled` if it waits for a time.

local keys = require('keys')
local bell = require('redis/bell')
local clock = require('redis/clock')
local nextSerial = require('serial')

-- In place of a priority, for the line of an id whose jobs wait for another of that id. It has no turn.
local BLOCKED = '~~~~~~~~'
local KEYLESS_LENGTH = #'800000000:'
-- Lines that one script looks at, since any number of them may have to be parked.
local MOST_VISITS = 1500

local lines = {}

local function lineOf(job)
  local key = job.key or ''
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

local function nextTurn(line)
  return string.sub(line, 1, 8) .. nextSerial() .. string.sub(line, 9)
end

local function lineOfTurn(turn)
  return string.sub(turn, 1, 8) .. string.sub(turn, 30)
end

local function first(line, count)
  return redis.call('ZRANGE', keys.waiting, '[' .. line, '(' .. line .. '\255', 'BYLEX', 'LIMIT', '0', count)
end

local function tokenAfter(member, length)
  return string.sub(member, length + (string.byte(member, length + 17) == 62 and 18 or 1))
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

-- Takes tokens that share their facts.
function lines.join(tokens, job)
  local line, members = lineOf(job), {}
  local prefix, turn = line .. placeOf(job), nextTurn(line)
  for i = 1, #tokens do
    members[2 * i - 1], members[2 * i] = '0', prefix .. tokens[i]
  end
  redis.call('ZADD', keys.waiting, unpack(members))
  if redis.call('HSETNX', keys.lines, line, turn) == 1 then
    redis.call('ZADD', keys.turns, '0', turn)
  end
  bell.ring(keys.bell)
end

function lines.block(token, id)
  redis.call('ZADD', keys.waiting, 0, blockedLine(id) .. token)
end

-- The first job that waits for another of its id.
function lines.firstBlocked(id)
  local member = first(blockedLine(id), 1)[1]
  return member and lines.tokenOf(member)
end

-- Gives the most urgent parked line of a key its turns again. Each that empties passes this on to the next.
function lines.unpark(key)
  local name = #key .. ':' .. key
  local member = redis.call('ZRANGE', keys.parked, '[' .. name, '(' .. name .. '\255', 'BYLEX', 'LIMIT', '0', '1')[1]
  redis.call('ZREM', keys.throttled, key)
  if member then
    local line = string.sub(member, -8) .. name
    local turn = nextTurn(line)
    redis.call('ZREM', keys.parked, member)
    redis.call('HSET', keys.lines, line, turn)
    redis.call('ZADD', keys.turns, '0', turn)
    bell.ring(keys.bell)
  end
end

local function park(line, wakeAt)
  redis.call('ZADD', keys.parked, '0', parkedName(line))
  redis.call('HSET', keys.lines, line, '')
  if wakeAt then
    redis.call('ZADD', keys.throttled, wakeAt, keyOf(line))
  end
end

function lines.leave(token, job, id)
  local line = lineOf(job)
  if id and redis.call('ZREM', keys.waiting, blockedLine(id) .. token) == 1 then
    return
  elseif redis.call('ZREM', keys.waiting, line .. placeOf(job) .. token) == 1 and #first(line, 1) == 0 then
    redis.call('ZREM', keys.turns, redis.call('HGET', keys.lines, line) or '')
    redis.call('ZREM', keys.parked, parkedName(line))
    redis.call('HDEL', keys.lines, line)
    lines.unpark(job.key or '')
  end
end

-- Gives a turn to each line of the best priority, until `tokens` has `count`. Gives how many lines had one.
local function takeRound(tokens, count, admit)
  local turns = redis.call('ZRANGE', keys.turns, '0', count - #tokens)
  local priority = turns[1] and string.sub(turns[1], 1, 8)
  local isAlone = not turns[2] or string.sub(turns[2], 1, 8) ~= priority
  local share, visited = isAlone and count - #tokens or 1, 0
  local taken, emptied, moved, newTurns, limit = {}, {}, {}, {}, tostring(share + 1)
  while #tokens < count and turns[visited + 1] and string.sub(turns[visited + 1], 1, 8) == priority do
    visited = visited + 1
    local line = lineOfTurn(turns[visited])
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
    elseif isAlone then
      callWith('ZREM', keys.waiting, taken)
      return 1
    else
      local n, turn = #moved, nextTurn(line)
      moved[n + 1], moved[n + 2], newTurns[n + 1], newTurns[n + 2] = line, turn, '0', turn
    end
  end
  if visited > 0 then
    redis.call('ZREMRANGEBYRANK', keys.turns, '0', visited - 1)
  end
  callWith('ZREM', keys.waiting, taken)
  callWith('ZADD', keys.turns, newTurns)
  callWith('HSET', keys.lines, moved)
  if callWith('HDEL', keys.lines, emptied) and redis.call('EXISTS', keys.parked) == 1 then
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
  local turns, since = redis.call('ZRANGE', keys.turns, 0, 9), nil
  turns[#turns + 1] = redis.call('ZRANGE', keys.turns, -1, -1)[1]
  for _, turn in ipairs(turns) do
    local line = lineOfTurn(turn)
    local micros = string.sub(first(line, 1)[1] or '', #line + 1, #line + 16)
    since = tonumber(micros) and math.min(since or math.huge, micros / 1000) or since
  end
  return since
end

return lines
