-- Stores new jobs.

local keys = require('keys')
local bell = require('redis/bell')
local clock = require('redis/clock')
local facts = require('facts')
local lines = require('lines')
local nextSerial = require('serial')
local states = require('states')

local function factsOf(options)
  local dueAt = options.at or (options.delay or 0) > 0 and math.ceil(clock.micros / 1000) + options.delay
  dueAt = dueAt and dueAt > clock.now and dueAt or nil
  return {
    priority = options.priority ~= 0 and options.priority or nil,
    key = options.key ~= '' and options.key or nil,
    dueAt = dueAt,
    expiresAt = options.ttl and math.ceil((dueAt or clock.now) + options.ttl),
    exclusive = options.id and options.ifPending == 'replace' or nil,
  }
end

-- Calls a command with a pair of arguments for each token.
local function forEach(command, key, tokens, pairOf)
  local arguments = {}
  for i = 1, #tokens do
    arguments[2 * i - 1], arguments[2 * i] = pairOf(tokens[i], i)
  end
  redis.call(command, key, unpack(arguments))
end

local function scoreAll(set, tokens, score)
  forEach('ZADD', set, tokens, function(token)
    return score, token
  end)
end

-- An older job of the id that may be running is let finish. One that only waits is deleted.
local function supersede(token, job, id)
  job.named = token == id or nil
  if facts.hasEnded(job) then
    facts.writeQuietly(token, job)
  elseif job.state == 'active' then
    job.superseded = true
    redis.call('HSET', keys.admitted, id, token)
    facts.writeQuietly(token, job)
  else
    states.unqueue(token, job)
    states.discard(token, job)
  end
end

-- Takes { id, ifPending, priority, key, delay, at, ttl }, each optional, and the payloads: one, if there is an id.
-- Gives their tokens, or none if the id is pending and is to be kept.
return function(options, payloads)
  local id = options.id
  local older = id and facts.tokenOf(id)
  local olderJob = older and facts.read(older)
  if older and not facts.hasEnded(olderJob) and options.ifPending ~= 'replace' then
    return {}
  end

  local job, tokens = factsOf(options), {}
  for i = 1, #payloads do
    tokens[i] = id and nextSerial() .. ' ' .. id or nextSerial()
  end
  forEach('HSET', keys.queue, tokens, function(token, i)
    return token, payloads[i]
  end)
  if next(job) then
    local json = cjson.encode(job)
    forEach('HSET', keys.facts, tokens, function(token)
      return token, json
    end)
  end
  if id then
    redis.call('HSET', keys.ids, id, tokens[1])
  end
  if older then
    supersede(older, olderJob, id)
  end
  if job.expiresAt then
    scoreAll(keys.expiring, tokens, job.expiresAt)
  end
  if job.dueAt then
    scoreAll(keys.schedule, tokens, job.dueAt)
    bell.ring(keys.bell)
  elseif id then
    states.admit(tokens[1], job)
  else
    lines.join(tokens, job)
  end
  return tokens
end
