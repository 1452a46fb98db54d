-- The jobs that wait. Those of one priority and key form a line, and the lines of one priority take turns.
--
-- A line is named '<priority in 8 hex digits><length of key>:<key>'. Both sorted sets go by their members:
-- `waiting` has '<line><token>', with '<due time in microseconds>>' before the token of a job that was
-- scheduled, and `turns` has the name of each line with a serial after the priority.
-- `lines` maps a line to its member of `turns`. A line with no job is in none of them.

local keys = require('keys')
local bell = require('redis/bell')
local clock = require('redis/clock')
local nextSerial = require('serial')

-- In place of a priority, for the line of an id whose jobs wait for another of that id. It has no turn.
local BLOCKED = '~~~~~~~~'

local lines = {}

local function lineOf(job)
  local key = job.key or ''
  return string.format('%08x', (job.priority or 0) + 2 ^ 31) .. #key .. ':' .. key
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
  return redis.call('ZRANGE', keys.waiting, '[' .. line, '(' .. line .. '\255', 'BYLEX', 'LIMIT', 0, count)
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
    redis.call('ZADD', keys.turns, 0, turn)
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

function lines.leave(token, job, id)
  local line = lineOf(job)
  if id and redis.call('ZREM', keys.waiting, blockedLine(id) .. token) == 1 then
    return
  elseif redis.call('ZREM', keys.waiting, line .. placeOf(job) .. token) == 1 and #first(line, 1) == 0 then
    redis.call('ZREM', keys.turns, redis.call('HGET', keys.lines, line) or '')
    redis.call('HDEL', keys.lines, line)
  end
end

-- Gives a turn to each line of the best priority, until `tokens` has `count`. Gives false if there is no line.
local function takeRound(tokens, count)
  local turns = redis.call('ZRANGE', keys.turns, 0, count - #tokens)
  local priority = turns[1] and string.sub(turns[1], 1, 8)
  local isAlone = not turns[2] or string.sub(turns[2], 1, 8) ~= priority
  local share = isAlone and count - #tokens or 1
  local taken, usedTurns, emptied, newTurns, newLines = {}, {}, {}, {}, {}
  for _, turn in ipairs(turns) do
    if #tokens == count or string.sub(turn, 1, 8) ~= priority then
      break
    end
    local line = lineOfTurn(turn)
    local members = first(line, share + 1)
    for i = 1, math.min(share, #members) do
      taken[#taken + 1], tokens[#tokens + 1] = members[i], tokenAfter(members[i], #line)
    end
    if #members <= share then
      usedTurns[#usedTurns + 1], emptied[#emptied + 1] = turn, line
    elseif not isAlone then
      local n, again = #newTurns, nextTurn(line)
      usedTurns[#usedTurns + 1] = turn
      newTurns[n + 1], newTurns[n + 2], newLines[n + 1], newLines[n + 2] = '0', again, line, again
    end
  end
  callWith('ZREM', keys.waiting, taken)
  callWith('ZREM', keys.turns, usedTurns)
  callWith('HDEL', keys.lines, emptied)
  callWith('ZADD', keys.turns, newTurns)
  callWith('HSET', keys.lines, newLines)
  return priority ~= nil
end

-- Removes and gives the next tokens to run.
function lines.take(count)
  local tokens = {}
  repeat
  until not takeRound(tokens, count) or #tokens == count
  return tokens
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
