-- The jobs of one name as the admin sees them.

local keys = require('keys')
local signal = require('redis/signal')
local budget = require('redis/budget')
local page = require('engine/ledger/page')
local facts = require('facts')
local history = require('history')
local lines = require('lines')
local states = require('states')
local timers = require('timers')

local inspector = {}

local function payloadOf(token)
  return redis.call('HGET', keys.queue, token)
end

function inspector.report()
  redis.call('HLEN', keys.queue)
  timers.run()
  local scheduled = redis.call('ZCARD', keys.schedule)
  return { waiting = redis.call('ZCARD', keys.waiting) + scheduled, notYetDue = scheduled, since = lines.since() }
end

-- The details of a job are its snapshot, without the payload.
function inspector.browse(segment, usual)
  require('refresh')()
  local set = segment == 'unread' and keys.waiting or segment == 'scheduled' and keys.schedule or history.sets[segment]
  local reached
  if set then
    reached = page.byScore(set, '-inf', '+inf', function(member, score, position)
      local isInLine = set == keys.waiting
      page.add(isInLine and lines.tokenOf(member) or member, payloadOf, score, position, not isInLine and score, true)
    end)
  else
    reached = usual()
  end
  local snapshot = require('snapshot')
  budget.renew()
  for at, row in ipairs(page.hasBodies and page.rows or {}) do
    row[7] = snapshot(row[1], facts.read(row[1]), false)
    -- Results can be large too.
    if budget.isSpent() and page.rows[at + 1] then
      page.rows = { unpack(page.rows, 1, at) }
      return { row[5], row[6] }
    end
  end
  return reached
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
  redis.call(
    'UNLINK',
    keys.parked,
    keys.throttled,
    keys.running,
    keys.grants,
    keys.grantLog,
    keys.holds,
    keys.cancelling
  )
  redis.call('UNLINK', keys.completed, keys.cancelled, keys.expired, keys.large, keys.history)
  redis.call('UNLINK', keys.changed, keys.heirs, keys.news)
  redis.call(
    'UNLINK',
    keys.recurrences,
    keys.recurrenceIds,
    keys.templates,
    keys.upcoming,
    keys.declared,
    keys.replanned
  )
  -- Those who wait on its jobs find that Redis no longer knows them.
  if redis.call('UNLINK', keys.watchers) == 1 then
    signal.send(keys.news)
  end
end

return inspector
