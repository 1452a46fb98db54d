-- The jobs of one name as the admin sees them.

local keys = require('keys')
local bell = require('redis/bell')
local budget = require('redis/budget')
local facts = require('facts')
local lines = require('lines')
local states = require('states')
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

function inspector.clear(count)
  local tokens = redis.call('ZRANGE', keys.schedule, 0, count - 1)
  -- From the end, where those that are blocked come before the jobs that they wait for.
  for _, member in ipairs(#tokens < count and redis.call('ZRANGE', keys.waiting, 0, count - #tokens - 1, 'REV') or {}) do
    tokens[#tokens + 1] = lines.tokenOf(member)
  end
  for _, token in ipairs(tokens) do
    local job = facts.read(token)
    states.unqueue(token, job)
    states.discard(token, job)
  end
  return #tokens
end

function inspector.remove()
  redis.call('UNLINK', keys.queue, keys.facts, keys.keys, keys.results, keys.progress, keys.ids, keys.admitted)
  redis.call('UNLINK', keys.waiting, keys.turns, keys.schedule, keys.expiring, keys.buried)
  redis.call('UNLINK', keys.parked, keys.throttled, keys.running, keys.grants, keys.grantLog, keys.holds, keys.cancelling)
  redis.call('UNLINK', keys.completed, keys.cancelled, keys.expired, keys.history, keys.changed, keys.news)
  redis.call('UNLINK', keys.recurrences, keys.recurrenceIds, keys.templates, keys.upcoming, keys.declared, keys.replanned)
  -- Those who wait on its jobs find that Redis no longer knows them.
  if redis.call('UNLINK', keys.watchers) == 1 then
    bell.ring(keys.news)
  end
end

return inspector
