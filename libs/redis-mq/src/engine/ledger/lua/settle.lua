#!lua flags=allow-oom
-- Stores a batch of outcomes. One for a message that the worker no longer holds changes nothing,
-- which also makes the batch safe to repeat.
-- ARGV: the tokens of first-try successes as JSON, then for each other outcome: verb, token, delay or
--   attempts, error, stack, body
-- Gives the ms until the next message is due again or -1, then for each other outcome 1 if it is
--   stored, 0 if the message was not this worker's, or 2 if a newer one has replaced it.

local keys = require('keys')
local clock = require('redis/clock')
local caller = require('caller')
local ledger = require('ledger')
local records = require('records')
local structure = require('$structure')

local SUPERSEDED = 2
local worker = caller.worker

local function rerun(attemptsSpent, token, delay, reason)
  if not structure.withdraw(worker, token) then
    return false
  end
  -- The handler came back, so whatever killed earlier workers was not this message.
  local earlier = records.read(token)
  reason = attemptsSpent > 0 and reason or nil
  records.write(token, { attempts = earlier.attempts + attemptsSpent, error = reason, redriven = earlier.redriven })
  return ledger.requeue(token, math.ceil(clock.micros / 1000) + delay) or SUPERSEDED
end

local function deadLetter(isHeld, token, attempts, reason, stack, body)
  if isHeld and not structure.withdraw(worker, token) then
    return false
  end
  if body ~= '' then
    redis.call('HSET', keys.bodies, token, body)
  end
  redis.call('ZADD', keys.dead, clock.micros / 1000, token)
  redis.call('ZREM', keys.due, token)
  local record = { attempts = attempts, error = reason, stack = stack }
  structure.finish(token, record)
  records.write(token, record)
  records.count('deadLettered', 1)
  return true
end

local function complete(counter, token)
  if redis.call('HDEL', keys.held, worker .. ' ' .. token) == 0 and not structure.withdraw(worker, token) then
    return false
  end
  ledger.forget(token)
  records.count(counter, 1)
  return true
end

local function setIsolated(isIsolated, token)
  if not structure.holds(worker, token) then
    return false
  end
  local record = records.read(token)
  record.trial = isIsolated
  records.write(token, record)
  return true
end

-- Each verb's function, and its first argument.
local verbs = {
  ack = { complete, 'handled' },
  expire = { complete, 'expired' },
  release = { ledger.release, worker },
  retry = { rerun, 1 },
  postpone = { rerun, 0 },
  ['dead-letter'] = { deadLetter, true },
  ['dead-letter-unheld'] = { deadLetter, false },
  ['begin-isolation'] = { setIsolated, true },
  ['end-isolation'] = { setIsolated, nil },
}

caller.assertRegistered()
local successes = cjson.decode(ARGV[3])
if #successes > 0 then
  records.count('handled', structure.acknowledge(successes))
end

local results = { 0 }
for at = 4, #ARGV, 6 do
  local verb = verbs[ARGV[at]]
  local done = verb[1](verb[2], ARGV[at + 1], tonumber(ARGV[at + 2]), unpack(ARGV, at + 3, at + 5))
  results[#results + 1] = done == true and 1 or done or 0
end
results[1] = clock.dueIn(keys.due)
return results
