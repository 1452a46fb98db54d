-- Stores a batch of outcomes. One for a message that the worker no longer holds changes nothing,
-- which also makes the batch safe to repeat.
--
-- ARGV  group, worker, the tokens of first-try successes as JSON, then for each other outcome:
--       verb, token, delay or attempts, error, stack, body
-- Gives the ms until the next message is due again or -1, then for each other outcome 1 if
--       it is stored, 0 if the message was not this worker's, or 2 if a newer one has replaced it.

if not isRegistered() then
  return unregistered()
end

local SUPERSEDED = 2

local function rerun(token, delay, attemptsSpent, message)
  if not structure.withdraw(worker, token) then
    return false
  end
  -- The handler came back, so whatever killed earlier workers was not this message.
  local earlier = readRecord(token)
  writeRecord(token, { attempts = earlier.attempts + attemptsSpent, error = message, redriven = earlier.redriven })
  return requeue(token, math.ceil(micros / 1000) + delay) or SUPERSEDED
end

local function bury(token, attempts, message, stack, body)
  if body ~= '' then
    redis.call('HSET', bodies, token, body)
  end
  redis.call('ZADD', dead, micros / 1000, token)
  redis.call('ZREM', due, token)
  local lane = structure.finish(token)
  structure.markDead(token, true)
  writeRecord(token, { attempts = attempts, error = message, stack = stack, lane = lane })
  count('deadLettered', 1)
  return true
end

local function complete(token, counter)
  if redis.call('HDEL', held, worker .. ' ' .. token) == 0 and not structure.withdraw(worker, token) then
    return false
  end
  forget(token)
  count(counter, 1)
  return true
end

local function setTrial(token, isOnTrial)
  if not structure.holds(worker, token) then
    return false
  end
  local record = readRecord(token)
  record.trial = isOnTrial
  writeRecord(token, record)
  return true
end

local verbs = {
  ack = function(token)
    return complete(token, 'handled')
  end,
  expire = function(token)
    return complete(token, 'expired')
  end,
  ['hand-back'] = function(token)
    return handBack(worker, token)
  end,
  retry = function(token, delay, message)
    return rerun(token, delay, 1, message)
  end,
  postpone = function(token, delay)
    return rerun(token, delay, 0)
  end,
  ['dead-letter'] = function(token, ...)
    return structure.withdraw(worker, token) and bury(token, ...)
  end,
  -- A message read with NOACK is held by nobody.
  ['dead-letter-unheld'] = bury,
  ['begin-trial'] = function(token)
    return setTrial(token, true)
  end,
  ['end-trial'] = function(token)
    return setTrial(token, nil)
  end,
}

local successes = cjson.decode(ARGV[3])
if #successes > 0 then
  count('handled', structure.acknowledge(successes))
end

local results = { 0 }
for at = 4, #ARGV, 6 do
  local done = verbs[ARGV[at]](ARGV[at + 1], tonumber(ARGV[at + 2]), unpack(ARGV, at + 3, at + 5))
  results[#results + 1] = done == true and 1 or done or 0
end
results[1] = dueIn(due)
return results
