-- Stores a batch of outcomes. One for a message that the worker no longer holds changes nothing, which also makes the
-- batch safe to repeat.
--
-- A batch is the last arguments of a script: the successes, as acknowledge.lua takes them; how many other outcomes there are;
-- for each its verb, token, delay or attempts, error or progress, stack, body or '?' to copy it from the queue, and cause;
-- and the results.

local keys = require('keys')
local clock = require('redis/clock')
local memory = require('redis/memory')
local pack = require('redis/pack')
local acknowledge = require('acknowledge')
local caller = require('caller')
local failures = require('failures')
local held = require('held')
local ledger = require('ledger')
local pressure = require('memory-pressure')
local records = require('records')
local stacks = require('stacks')
local structure = require('$structure')

-- The arguments of one outcome.
local WIDTH = 7
local CODES = { [true] = 1, superseded = 2, cancelled = 3 }
local FAILURES = { retry = true, ['dead-letter'] = true, ['dead-letter-unheld'] = true }
local worker = caller.worker

-- Messages that were fetched before Redis filled still fail, so what they store must be small.
local function shortened(reason)
  local nextCharacter = memory.isFull and string.find(reason, '[^\128-\191]', 251)
  return nextCharacter and string.sub(reason, 1, nextCharacter - 1) .. '...' or reason
end

local function rerun(attemptsSpent, token, delay, reason)
  reason = shortened(reason)
  local mark = structure.withdraw(worker, token, true)
  if not mark then
    return false
  end
  -- The handler ended without a crash, so whatever killed earlier workers was not this message.
  local earlier = records.read(token)
  records.write(token, {
    attempts = earlier.attempts + attemptsSpent,
    excused = earlier.excused,
    error = attemptsSpent > 0 and reason or nil,
    redriven = earlier.redriven,
    mark = tonumber(mark),
  })
  return ledger.requeue(token, math.ceil(clock.micros / 1000) + delay)
end

-- Rises even if Redis's clock is set back, since a dead-letter handler follows the letters by it.
local function nextTimeOfDeath()
  local micros = math.max(clock.micros, (redis.call('HGET', keys.state, 'lastDeath') or 0) + 1)
  redis.call('HSET', keys.state, 'lastDeath', clock.digits(micros))
  return micros / 1000
end

local function deadLetter(isHeld, token, attempts, reason, stack, body, cause)
  if structure.isCancelled(token) then
    return rerun(1, token, 0, reason)
  elseif isHeld and not structure.withdraw(worker, token) then
    return false
  end
  if body == '?' then
    body = structure.read(token) or ''
    body = type(body) == 'table' and pack(body) or body
  end
  if body ~= '' then
    redis.call('HSET', keys.bodies, token, body)
  end
  reason = shortened(reason)
  cause = cause ~= reason and cause or nil
  local trace = stacks.add(stack, memory.isFull)
  local record = { attempts = attempts, error = reason, cause = cause, trace = trace }
  redis.call('ZADD', keys.dead, nextTimeOfDeath(), token)
  structure.deadLetter(token, record)
  records.write(token, record)
  records.count('deadLettered', 1)
  return true
end

local function expire(_, token)
  if not held.remove(worker, token) and not structure.withdraw(worker, token) then
    return false
  end
  ledger.forget(token, 'expired')
  records.count('expired', 1)
  return true
end

local function release(cause, token)
  return ledger.release(worker, token, cause)
end

local function setIsolated(isIsolated, token)
  if not held.has(worker, token) then
    return false
  elseif isIsolated and structure.isCancelled(token) then
    return ledger.release(worker, token)
  end
  local record = records.read(token)
  record.trial = isIsolated
  records.write(token, record)
  return true
end

local function progress(_, token, _, value)
  return held.has(worker, token) and structure.progress(token, value)
end

-- Each verb's function, and its first argument.
local verbs = {
  expire = { expire },
  release = { release },
  interrupt = { release, 'interrupted' },
  retry = { rerun, 1 },
  postpone = { rerun, 0 },
  ['dead-letter'] = { deadLetter, true },
  ['dead-letter-unheld'] = { deadLetter, false },
  ['begin-isolation'] = { setIsolated, true },
  ['end-isolation'] = { setIsolated, nil },
  progress = { progress },
}

-- Stores either the reports of progress or the rest, and puts the code of each in `codes`. Gives how many are failures.
local function storeOthers(first, codes, isProgress)
  local failed = 0
  for i = 1, tonumber(ARGV[first + 1]) do
    local at = first + 2 + WIDTH * (i - 1)
    if (ARGV[at] == 'progress') == isProgress then
      local store, mode = unpack(verbs[ARGV[at]])
      codes[i] = CODES[store(mode, ARGV[at + 1], tonumber(ARGV[at + 2]), unpack(ARGV, at + 3, at + WIDTH - 1))] or 0
      if FAILURES[ARGV[at]] and codes[i] == 1 then
        failed = failed + 1
      end
    end
  end
  return failed
end

-- Takes the place of the batch in ARGV. Gives for each outcome that is no success 1 if it is stored, 0 if the message was
-- not this worker's, 2 if a newer one has replaced it, or 3 if it is cancelled.
return function(first)
  if ARGV[first + 1] == '0' then
    return acknowledge(ARGV[first])
  end
  local codes = {}
  -- Progress goes first, since the end of its message may be in the same batch.
  storeOthers(first, codes, true)
  acknowledge(ARGV[first])
  local failed = storeOthers(first, codes, false)
  if failed > 0 then
    failures.add(failed)
    if memory.isFull then
      pressure.add(failed)
    end
  end
  return codes
end
