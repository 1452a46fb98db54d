-- The jobs of one name as the ledger sees them. A token is '<serial>', or '<serial> <id>' where the sender
-- chose the id. A payload stays in the queue's hash, under its token, for as long as the job is known.

local keys = require('keys')
local bell = require('redis/bell')
local budget = require('redis/budget')
local clock = require('redis/clock')
local memory = require('redis/memory')
local base = require('engine/ledger/base-structure')
local caller = require('engine/ledger/caller')
local index = require('engine/ledger/index')
local rate = require('engine/ledger/rate')
local records = require('engine/ledger/records')
local facts = require('facts')
local history = require('history')
local lines = require('lines')
local states = require('states')
local timers = require('timers')

-- About what the end of a job adds to Redis, besides its result.
local END_WEIGHT = 150

local jobs = setmetatable({ leftovers = { keys.history } }, { __index = base })
local rateLimit

local function heldField(token)
  return caller.worker .. ' ' .. token
end

function jobs.assertReadable()
  redis.call('HLEN', keys.queue)
end

function jobs.read(token)
  return redis.call('HGET', keys.queue, token)
end

function jobs.trim()
  return history.trim(0)
end

-- A fetch is the start of a job, so the rate limit is kept here. `argument` is JSON: { rateLimit }.
function jobs.limit(wanted, argument)
  rateLimit = cjson.decode(argument).rateLimit
  if not rateLimit then
    return wanted
  end
  local room, retryIn = rate.room(rateLimit.max, rateLimit.per)
  return math.min(wanted, room), retryIn
end

function jobs.fetched(count)
  if rateLimit then
    rate.grant(count, rateLimit.per)
  end
end

-- Marks a job as active. Gives its payload, or a list of that, its progress and 1 if it is exclusive.
local function start(token, job, payload)
  states.stopExpiry(token, job)
  job.state, job.startedAt, job.size, job.heldUntil = 'active', clock.now, #payload, nil
  local progress = job.progressSize and redis.call('HGET', keys.progress, token)
  return (progress or job.exclusive) and { payload, progress or '', job.exclusive and '1' or '' } or payload
end

-- Gives a flat list of (token, record or nothing, message), and how many jobs have expired since the last
-- fetch. If it ran short, also the ms until the next timer or -1, and the last entry of `bell`.
function jobs.fetch(wanted)
  timers.run()
  local found, tokens, started, held = {}, {}, {}, {}
  local hasRecords = redis.call('EXISTS', keys.records) == 1
  budget.inSteps(wanted, function(step)
    local some = lines.take(step)
    if #some == 0 then
      return 0
    end
    local payloads, known = redis.call('HMGET', keys.queue, unpack(some)), facts.readAll(some)
    local failures = hasRecords and redis.call('HMGET', keys.records, unpack(some)) or {}
    for i, token in ipairs(some) do
      if payloads[i] then
        local n, message = #tokens + 1, start(token, known[i], payloads[i])
        budget.spend(message)
        tokens[n], started[n], held[2 * n - 1], held[2 * n] = token, known[i], heldField(token), ''
        found[3 * n - 2], found[3 * n - 1], found[3 * n] = token, failures[i] or false, message
      else
        states.discard(token, known[i])
      end
    end
    return #some
  end)
  if #tokens > 0 then
    redis.call('HSET', keys.held, unpack(held))
    facts.writeAll(tokens, started)
  end
  local expired = tonumber(redis.call('HGET', keys.state, 'unreported')) or 0
  if expired > 0 then
    redis.call('HDEL', keys.state, 'unreported')
  end
  if #tokens == wanted then
    return { found, expired }, #tokens
  end
  return { found, expired, timers.dueIn(), bell.last(keys.bell) }, #tokens
end

function jobs.reclaim(token)
  local job, payload = facts.read(token), jobs.read(token)
  if job.superseded or not payload then
    states.discard(token, job)
    return payload and false or nil
  end
  local message = start(token, job, payload)
  facts.write(token, job)
  return message
end

function jobs.withdraw(owner, token)
  if redis.call('HDEL', keys.held, owner .. ' ' .. token) == 0 then
    return false
  end
  local job = facts.read(token)
  job.state = nil
  facts.write(token, job)
  return true
end

function jobs.progress(token, value)
  local job = facts.read(token)
  job.progressSize = #value
  redis.call('HSET', keys.progress, token, value)
  facts.write(token, job)
  return true
end

function jobs.acknowledge(tokens, results)
  local fields, ours, weight = {}, {}, 0
  for i = 1, #tokens do
    fields[i] = heldField(tokens[i])
  end
  for i, isHeld in ipairs(redis.call('HMGET', keys.held, unpack(fields))) do
    if isHeld then
      ours[#ours + 1], weight = tokens[i], weight + END_WEIGHT + #(results and results[tokens[i]] or '')
    end
  end
  if #ours == 0 then
    return 0, 0
  end
  redis.call('HDEL', keys.held, unpack(fields))
  return #ours, states.finishAll(ours, facts.readAll(ours), 'completed', 1, results, memory.isFull) - weight
end

function jobs.finish(token, cause, result)
  local job = facts.read(token)
  if cause == 'superseded' then
    return states.discard(token, job)
  end
  local attempts = records.read(token).attempts + (cause == 'completed' and 1 or 0)
  states.finishAll({ token }, { job }, cause, attempts, { [token] = result or nil }, memory.isFull)
end

function jobs.bury(token, record)
  states.finishAll({ token }, { facts.read(token) }, 'dead', record.attempts)
  index.addDead(token)
end

-- A redriven job waits in its line, so that a large redrive does not hold up more urgent jobs.
function jobs.clearDead(token, _, isRedriven)
  local job = facts.read(token)
  index.remove(keys.buried, { token })
  if not isRedriven then
    return facts.deleteAll({ token }, { job })
  end
  states.claimId(token, job)
  job.state, job.endedAt, job.attempts = nil, nil, nil
  facts.write(token, job)
  states.admit(token, job)
  return true
end

function jobs.isCancelled(token)
  return redis.call('HEXISTS', keys.cancelling, token) == 1
end

function jobs.cancelled()
  local tokens = {}
  for _, token in ipairs(redis.call('HKEYS', keys.cancelling)) do
    tokens[#tokens + 1] = redis.call('HEXISTS', keys.held, heldField(token)) == 1 and token or nil
  end
  return tokens
end

function jobs.isSuperseded(token)
  local job = facts.read(token)
  return job.superseded and (job.heldUntil or 0) <= clock.now
end

-- A closed connection does not show that a handler has stopped, so an exclusive job waits for the lease.
function jobs.restartAt(token, owner)
  local job = facts.read(token)
  if job.exclusive or job.superseded then
    local heartbeat = cjson.decode(redis.call('HGET', keys.workers, owner))
    job.heldUntil = math.ceil(heartbeat.seen + heartbeat.lease)
    facts.writeQuietly(token, job)
    return job.heldUntil > clock.now and job.heldUntil
  end
end

return jobs
