-- Jobs that are completed, cancelled or expired, in a sorted set each by the time of their end.
-- In `history`: `bytes`, what they weigh together, and `retention`, the last that a contract named.

local keys = require('keys')
local clock = require('redis/clock')
local facts = require('facts')

local DEFAULT = { maxLength = 10000, maxAge = 24 * 60 * 60 * 1000, maxBytes = 64 * 1024 * 1024 }
-- A job is kept this long whatever the count and age allowed, so that its sender can still ask for its result.
local GRACE = 5000
-- This much of the default history gives way only once Redis is quite full.
local LEAST_BYTES = 1024 * 1024
-- About what Redis keeps for a finished job besides its texts.
local OVERHEAD = 400
-- Jobs that one call drops, and that one read brings.
local STEP, PAGE = 1000, 250

local history = { sets = { completed = keys.completed, cancelled = keys.cancelled, expired = keys.expired } }

local function weightOf(token, job)
  return OVERHEAD + 3 * #token + job.size + (job.progressSize or 0)
end

-- The set whose first job ended first, and when the first of any other did.
local function oldestSet()
  local oldest, since, othersSince = nil, math.huge, math.huge
  for _, set in pairs(history.sets) do
    local endedAt = tonumber(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]) or math.huge
    othersSince = math.min(othersSince, math.max(since, endedAt))
    if endedAt < since then
      oldest, since = set, endedAt
    end
  end
  return oldest, othersSince
end

-- Drops tokens from the first on, until `bytes` have gone. Gives how many, their weight, and that of those deleted.
local function drop(set, tokens, bytes)
  local jobs, gone, goneJobs, count, weight, kept = facts.readAll(tokens), {}, {}, 0, 0, 0
  while count < #tokens and weight < bytes do
    count = count + 1
    local token, job = tokens[count], jobs[count]
    weight = weight + (job.size and weightOf(token, job) or 0)
    if job.watchers then
      facts.announce(token, job)
    end
    if job.watchers then
      -- The last of them to read it deletes it.
      job.trimmed, kept = true, kept + weightOf(token, job)
      facts.writeQuietly(token, job)
    else
      gone[#gone + 1], goneJobs[#gone + 1] = token, job
    end
  end
  redis.call('ZREMRANGEBYRANK', set, 0, count - 1)
  facts.deleteAll(gone, goneJobs)
  return count, weight, weight - kept
end

local function read()
  local named, bytes = unpack(redis.call('HMGET', keys.history, 'retention', 'bytes'))
  return named and (cjson.decode(named) or {}) or DEFAULT, tonumber(bytes) or 0
end

function history.setRetention(json)
  if json ~= '' then
    redis.call('HSET', keys.history, 'retention', json)
  end
end

-- One step of applying the retention. The default one also gives up `shortfall` bytes.
-- Gives how many jobs went, whether more will, and the bytes that this freed.
function history.trim(shortfall)
  local retention, bytes = read()
  local count = redis.call('ZCARD', keys.completed) + redis.call('ZCARD', keys.cancelled) + redis.call('ZCARD', keys.expired)
  shortfall = shortfall < math.huge and math.min(shortfall, bytes - LEAST_BYTES) or shortfall
  local excess = math.max(bytes - (retention.maxBytes or math.huge), retention == DEFAULT and shortfall or 0)
  local dropped, left, freed = 0, 0, 0
  while dropped < math.min(count, STEP) do
    local set, othersSince = oldestSet()
    local tooMany, tooLarge = count - dropped - (retention.maxLength or math.huge), excess - left
    local limit, age = PAGE, math.max(retention.maxAge or math.huge, GRACE)
    if tooLarge > 0 then
      limit, age = math.ceil(tooLarge / OVERHEAD), -math.huge
    elseif tooMany > 0 then
      limit, age = tooMany, GRACE
    end
    local last = math.min(clock.now - age, othersSince)
    local tokens = redis.call('ZRANGE', set, '-inf', last, 'BYSCORE', 'LIMIT', 0, math.min(limit, PAGE))
    if #tokens == 0 then
      break
    end
    local some, weight, deleted = drop(set, tokens, tooLarge > 0 and tooLarge or math.huge)
    dropped, left, freed = dropped + some, left + weight, freed + deleted
  end
  if dropped == count then
    redis.call('HDEL', keys.history, 'bytes')
  elseif left > 0 then
    redis.call('HINCRBY', keys.history, 'bytes', -left)
  end
  return dropped, dropped >= STEP, freed
end

-- Bytes are kept in bounds here; count and age can wait for housekeeping. Gives the bytes that it freed.
function history.add(state, tokens, jobs, isFull)
  local members, now, weight = {}, clock.digits(clock.now), 0
  for i = 1, #tokens do
    members[2 * i - 1], members[2 * i], weight = now, tokens[i], weight + weightOf(tokens[i], jobs[i])
  end
  redis.call('ZADD', history.sets[state], unpack(members))
  redis.call('HINCRBY', keys.history, 'bytes', weight)
  local retention, bytes = read()
  local isOver = isFull or bytes > (retention.maxBytes or math.huge)
  return isOver and select(3, history.trim(isFull and math.huge or 0)) or 0
end

return history
