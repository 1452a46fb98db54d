#!lua
-- Stores a batch of outcomes. One for a message that the worker no longer holds changes nothing,
-- which also makes the batch safe to repeat.
-- ARGV: the successes as JSON: the tokens of new messages, those of messages from the ledger, how many were
--   never held, and the bytes of all. Then for each other outcome: verb, token, delay or attempts, error, stack, body
-- Gives the ms until the next message is due again or -1, then for each other outcome 1 if it is
--   stored, 0 if the message was not this worker's, or 2 if a newer one has replaced it.

local keys = require('keys')
local clock = require('redis/clock')
local memory = require('redis/memory')
local caller = require('caller')
local ledger = require('ledger')
local overdraft = require('overdraft')
local records = require('records')
local stacks = require('stacks')
local structure = require('$structure')

local SUPERSEDED = 2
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
  overdraft.charge(earlier.attempts == 0 and 1 or 0, #reason - #(earlier.error or ''))
  return ledger.requeue(token, math.ceil(clock.micros / 1000) + delay) or SUPERSEDED
end

local function deadLetter(isHeld, token, attempts, reason, stack, body)
  if isHeld and not structure.withdraw(worker, token) then
    return false
  end
  if body ~= '' then
    redis.call('HSET', keys.bodies, token, body)
  end
  reason = shortened(reason)
  local trace, stackSize = stacks.add(stack, memory.isFull)
  local record = { attempts = attempts, error = reason, trace = trace }
  redis.call('ZADD', keys.dead, clock.micros / 1000, token)
  structure.finish(token, record)
  records.write(token, record)
  records.count('deadLettered', 1)
  overdraft.charge(1, #reason + stackSize + #body)
  return true
end

local function expire(_, token)
  if redis.call('HDEL', keys.held, worker .. ' ' .. token) == 0 and not structure.withdraw(worker, token) then
    return false
  end
  ledger.forget(token)
  records.count('expired', 1)
  overdraft.refund(0, 0)
  return true
end

local function release(cause, token)
  return ledger.release(worker, token, cause)
end

local function setIsolated(isIsolated, token)
  if redis.call('HEXISTS', keys.held, worker .. ' ' .. token) == 0 then
    return false
  end
  local record = records.read(token)
  record.trial = isIsolated
  records.write(token, record)
  return true
end

local function acknowledge(new, again, handled, bytes)
  handled = handled + (#new > 0 and structure.acknowledge(new) or 0)
  local held = {}
  for _, token in ipairs(again) do
    if redis.call('HDEL', keys.held, worker .. ' ' .. token) == 1 then
      held[#held + 1] = token
      structure.finish(token)
    end
  end
  local recordsGone = #held > 0 and records.delete(unpack(held)) or 0
  if handled + #held > 0 then
    records.count('handled', handled + #held)
    overdraft.refund(recordsGone, bytes)
  end
end

caller.assertRegistered()
acknowledge(unpack(cjson.decode(ARGV[3])))

-- Each verb's function, and its first argument.
local verbs = ARGV[4] and {
  expire = { expire },
  release = { release },
  interrupt = { release, 'interrupted' },
  retry = { rerun, 1 },
  postpone = { rerun, 0 },
  ['dead-letter'] = { deadLetter, true },
  ['dead-letter-unheld'] = { deadLetter, false },
  ['begin-isolation'] = { setIsolated, true },
  ['end-isolation'] = { setIsolated, nil },
}
local results = { 0 }
for at = 4, #ARGV, 6 do
  local verb = verbs[ARGV[at]]
  local done = verb[1](verb[2], ARGV[at + 1], tonumber(ARGV[at + 2]), unpack(ARGV, at + 3, at + 5))
  results[#results + 1] = done == true and 1 or done or 0
end
results[1] = clock.dueIn(keys.due)
return results
