-- The outcomes other than a success, as settle.lua takes them.

local keys = require('keys')
local clock = require('redis/clock')
local memory = require('redis/memory')
local pack = require('redis/pack')
local caller = require('caller')
local failures = require('failures')
local ledger = require('ledger')
local overdraft = require('overdraft')
local records = require('records')
local stacks = require('stacks')
local structure = require('$structure')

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
  overdraft.charge(earlier.attempts == 0 and 1 or 0, #reason - #(earlier.error or ''))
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
  local trace, stackSize = stacks.add(stack, memory.isFull)
  local record = { attempts = attempts, error = reason, cause = cause, trace = trace }
  redis.call('ZADD', keys.dead, nextTimeOfDeath(), token)
  structure.bury(token, record)
  records.write(token, record)
  records.count('deadLettered', 1)
  overdraft.charge(1, #reason + #(cause or '') + stackSize + #body)
  return true
end

local function expire(_, token)
  if redis.call('HDEL', keys.held, worker .. ' ' .. token) == 0 and not structure.withdraw(worker, token) then
    return false
  end
  ledger.forget(token, 'expired')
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
  elseif isIsolated and structure.isCancelled(token) then
    return ledger.release(worker, token)
  end
  local record = records.read(token)
  record.trial = isIsolated
  records.write(token, record)
  return true
end

local function progress(_, token, _, value)
  return redis.call('HEXISTS', keys.held, worker .. ' ' .. token) == 1 and structure.progress(token, value)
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

local outcomes = {}

-- Stores either the reports of progress or the other outcomes, and puts the code of each in `codes`.
function outcomes.apply(codes, isProgress)
  local failed = 0
  for i = 1, tonumber(ARGV[4]) do
    local at = 7 * i - 2
    if (ARGV[at] == 'progress') == isProgress then
      local verb = verbs[ARGV[at]]
      local code = CODES[verb[1](verb[2], ARGV[at + 1], tonumber(ARGV[at + 2]), unpack(ARGV, at + 3, at + 6))] or 0
      codes[i + 1] = code
      failed = failed + (FAILURES[ARGV[at]] and code == 1 and 1 or 0)
    end
  end
  if failed > 0 then
    failures.add(failed)
  end
end

return outcomes
