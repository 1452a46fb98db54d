#!lua flags=allow-oom
-- Reads messages in the order that they will run, and takes none.
-- ARGV: 'waiting', 'scheduled' or 'retrying', offset, limit, an argument for the structure
-- Gives (token, message, due time or '', record) for each, stopping early once the reply is large.

local keys = require('keys')
local structure = require('$structure')
local inspector = require('$inspector')

local state, offset, limit = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local found, budget = {}, 8 * 1024 * 1024

local function show(token, message, dueAt, record)
  if message and budget > 0 then
    found[#found + 1] = { token, message, dueAt or '', record or '{}' }
    budget = budget - #(type(message) == 'table' and table.concat(message) or message)
  end
end

local function showDue(min, max)
  local page = redis.call('ZRANGE', keys.due, min, max, 'BYSCORE', 'LIMIT', offset, limit, 'WITHSCORES')
  for i = 1, #page, 2 do
    local dueAt = tonumber(page[i + 1]) > 0 and page[i + 1]
    show(page[i], structure.read(page[i]), dueAt, redis.call('HGET', keys.records, page[i]))
  end
  return #page / 2
end

if state == 'retrying' then
  showDue('(0', '+inf')
elseif state == 'waiting' then
  local rest = limit - showDue('-inf', 0)
  if rest > 0 then
    inspector.peek(math.max(offset - redis.call('ZCOUNT', keys.due, '-inf', 0), 0), rest, show, ARGV[6])
  end
elseif inspector.peekScheduled then
  inspector.peekScheduled(offset, limit, show)
else
  local page = redis.call('ZRANGE', structure.schedule, offset, offset + limit - 1, 'WITHSCORES')
  for i = 1, #page, 2 do
    show(page[i], redis.call('HGET', keys.payloads, page[i]), page[i + 1])
  end
end
return found
