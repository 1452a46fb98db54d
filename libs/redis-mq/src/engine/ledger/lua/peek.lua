#!lua flags=no-writes
-- Reads messages in the order that they will run, and takes none.
-- ARGV: 'waiting', 'scheduled' or 'retrying', offset, limit, an argument for the structure, '' or a bookmark
-- Gives (token, message, due time or '', record) for each, stopping early once the reply is large.
--   If it has not reached the offset yet, it also gives a bookmark to be called again with.

local keys = require('keys')
local budget = require('redis/budget')
local structure = require('$structure')
local inspector = require('$inspector')

local state, offset, limit = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local found, bookmark = {}, nil

local function show(token, message, dueAt, record)
  if message then
    found[#found + 1] = { token, message, dueAt or '', record or '{}' }
  end
end

-- Gives how many members there are on the page.
local function showPage(set, min, max, read)
  local page = redis.call('ZRANGE', set, min, max, 'BYSCORE', 'LIMIT', offset, limit, 'WITHSCORES')
  for i = 1, #page, 2 do
    local message = not budget.isSpent() and read(page[i])
    budget.spend(message or '')
    show(page[i], message, tonumber(page[i + 1]) > 0 and page[i + 1], redis.call('HGET', keys.records, page[i]))
  end
  return #page / 2
end

if state == 'retrying' then
  showPage(keys.due, '(0', '+inf', structure.read)
elseif state == 'waiting' then
  local rest = limit - showPage(keys.due, '-inf', 0, structure.read)
  bookmark = inspector.peek(math.max(offset - redis.call('ZCOUNT', keys.due, '-inf', 0), 0), rest, show, ARGV[6], ARGV[7])
elseif inspector.peekScheduled then
  inspector.peekScheduled(offset, limit, show)
else
  showPage(structure.schedule, '-inf', '+inf', function(id)
    return redis.call('HGET', keys.payloads, id)
  end)
end
return { found, bookmark }
