-- The jobs of one name as the admin sees them.

local keys = require('keys')
local budget = require('redis/budget')
local lines = require('lines')
local timers = require('timers')

local inspector = {}

local function showJob(token, dueAt, show)
  local payload = not budget.isSpent() and redis.call('HGET', keys.queue, token)
  budget.spend(payload or '')
  show(token, payload, dueAt)
end

function inspector.report()
  redis.call('HLEN', keys.queue)
  timers.run()
  local scheduled = redis.call('ZCARD', keys.schedule)
  return { waiting = redis.call('ZCARD', keys.waiting) + scheduled, notYetDue = scheduled, since = lines.since() }
end

function inspector.peek(offset, limit, show)
  for _, member in ipairs(limit > 0 and redis.call('ZRANGE', keys.waiting, offset, offset + limit - 1) or {}) do
    showJob(lines.tokenOf(member), nil, show)
  end
end

function inspector.peekScheduled(offset, limit, show)
  local page = redis.call('ZRANGE', keys.schedule, offset, offset + limit - 1, 'WITHSCORES')
  for i = 1, #page, 2 do
    showJob(page[i], page[i + 1], show)
  end
end

return inspector
