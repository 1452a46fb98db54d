-- The jobs of one name as the admin sees them.

local keys = require('keys')
local signal = require('redis/signal')
local page = require('engine/ledger/page')
local facts = require('facts')
local history = require('history')
local lines = require('lines')
local refresh = require('refresh')
local snapshot = require('snapshot')
local states = require('states')
local structure = require('structure')
local timers = require('timers')

local inspector = {}

function inspector.report()
  redis.call('HLEN', keys.queue)
  timers.run()
  local scheduled = redis.call('ZCARD', keys.schedule)
  return { waiting = redis.call('ZCARD', keys.waiting) + scheduled, notYetDue = scheduled, since = lines.since() }
end

function inspector.browse(segment, usual)
  refresh()
  if segment == 'unread' then
    return page.byScore(keys.waiting, '-inf', '+inf', function(member, score, position)
      page.add(lines.tokenOf(member), structure.read, score, position, nil, true)
    end)
  elseif segment == 'scheduled' then
    return page.byToken(keys.schedule, '-inf', '+inf')
  elseif history.sets[segment] then
    return page.byToken(history.sets[segment], '-inf', '+inf')
  end
  return usual()
end

-- The payload is in the page already.
function inspector.details(token)
  return snapshot(token, facts.read(token), false)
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
  redis.call('UNLINK', keys.waiting, keys.turns, keys.schedule, keys.expiring, keys.buried, keys.holds, keys.cancelling)
  redis.call('UNLINK', keys.parked, keys.throttled, keys.running, keys.grants, keys.grantLog)
  redis.call('UNLINK', keys.completed, keys.cancelled, keys.expired, keys.large, keys.history)
  redis.call('UNLINK', keys.recurrences, keys.recurrenceIds, keys.templates, keys.upcoming, keys.declared)
  redis.call('UNLINK', keys.changed, keys.heirs, keys.news, keys.replanned)
  -- Those who wait on its jobs find that Redis no longer knows them.
  if redis.call('UNLINK', keys.watchers) == 1 then
    signal.send(keys.news)
  end
end

return inspector
