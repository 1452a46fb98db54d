#!lua flags=no-writes
-- Reads a page of the jobs in one state, stopping early once the reply is large.
-- ARGV: state, limit, and the score and member that the page follows, both '' for the first
-- Gives the snapshots and, if there are more, the score and member of the last.

local keys = require('keys')
local budget = require('redis/budget')
local facts = require('facts')
local history = require('history')
local lines = require('lines')
local refresh = require('refresh')
local snapshot = require('snapshot')

local state, limit, score, member = ARGV[3], tonumber(ARGV[4]), ARGV[5], ARGV[6]
-- In place of a score, for a member of `waiting`.
local IN_LINE = 'line'
-- Of (token, score, member), and one more than fits if there are more.
local page = {}

local function isBefore(a, b)
  return string.sub(a, 1, 21) < string.sub(b, 1, 21)
end

-- The rank that the cursor has in a set, or would have, and whether it is there.
local function rankOfCursor(set)
  local low, high = redis.call('ZCOUNT', set, '-inf', '(' .. score), redis.call('ZCOUNT', set, '-inf', score)
  local beyond = high
  while low < high do
    local middle = math.floor((low + high) / 2)
    if isBefore(redis.call('ZRANGE', set, middle, middle)[1], member) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low, low < beyond and redis.call('ZRANGE', set, low, low)[1] == member
end

local function append(flat)
  for i = 1, #flat, 2 do
    page[#page + 1] = { flat[i], flat[i + 1], flat[i] }
  end
end

local function readUp(set, first, beyond)
  if member ~= '' then
    local rank, isThere = rankOfCursor(set)
    first = math.max(first, isThere and rank + 1 or rank)
  end
  append(first < beyond and redis.call('ZRANGE', set, first, math.min(first + limit, beyond - 1), 'WITHSCORES') or {})
end

local function readDown(set)
  local first = member == '' and 0 or redis.call('ZCARD', set) - rankOfCursor(set)
  append(redis.call('ZRANGE', set, first, first + limit, 'REV', 'WITHSCORES'))
end

local function readLines()
  local after = score == IN_LINE and '(' .. member or '-'
  for _, each in ipairs(redis.call('ZRANGE', keys.waiting, after, '+', 'BYLEX', 'LIMIT', 0, limit + 1 - #page)) do
    page[#page + 1] = { lines.tokenOf(each), IN_LINE, each }
  end
end

-- The cost goes by the slots of the workers.
local function readHeld()
  for _, field in ipairs(redis.call('HKEYS', keys.held)) do
    local token = string.match(field, ' (.*)')
    page[#page + 1] = isBefore(member, token) and { token, '0', token } or nil
  end
  table.sort(page, function(a, b)
    return isBefore(a[1], b[1])
  end)
end

refresh()
local ready = redis.call('ZCOUNT', keys.due, '-inf', 0)
if state == 'scheduled' then
  readUp(keys.schedule, 0, redis.call('ZCARD', keys.schedule))
elseif state == 'retrying' then
  readUp(keys.due, ready, redis.call('ZCARD', keys.due))
elseif state == 'active' then
  readHeld()
elseif state == 'waiting' then
  if score ~= IN_LINE then
    readUp(keys.due, 0, ready)
  end
  readLines()
else
  readDown(history.sets[state] or keys.dead)
end

local found = {}
while #found < math.min(limit, #page) and not budget.isSpent() do
  local token = page[#found + 1][1]
  found[#found + 1] = snapshot(token, facts.read(token), true)
end
return { found, #found < #page and { unpack(page[#found], 2) } or nil }
