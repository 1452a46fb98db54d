#!lua
-- Stores a batch of outcomes. One for a message that the worker no longer holds changes nothing,
-- which also makes the batch safe to repeat.
-- ARGV: the successes as JSON: the tokens of new messages, those of messages from the ledger, how many were
--   never held, the bytes of all, and any results by token. Then for each other outcome: verb, token,
--   delay or attempts, error or progress, stack, body or '?' to copy it from the queue
-- Gives the ms until the next message is due again or -1, then for each other outcome 1 if it is
--   stored, 0 if the message was not this worker's, 2 if a newer one has replaced it, or 3 if it is cancelled.

local keys = require('keys')
local clock = require('redis/clock')
local caller = require('caller')
local overdraft = require('overdraft')
local records = require('records')
local structure = require('$structure')

local function acknowledge(new, again, handled, bytes, results)
  if #new > 0 then
    local count, freed = structure.acknowledge(new, results, bytes)
    handled, bytes = handled + count, freed or bytes
  end
  local held = {}
  for _, token in ipairs(again) do
    if redis.call('HDEL', keys.held, caller.worker .. ' ' .. token) == 1 then
      held[#held + 1] = token
    end
  end
  local recordsGone = 0
  if #held > 0 then
    if structure.finishAll then
      structure.finishAll(held)
    else
      for _, token in ipairs(held) do
        structure.finish(token, 'completed', results)
      end
    end
    recordsGone = records.delete(unpack(held))
  end
  if handled + #held > 0 then
    records.count('handled', handled + #held)
    overdraft.refund(recordsGone, bytes)
  end
end

caller.assertRegistered()
local codes, outcomes = { 0 }, ARGV[4] and require('outcomes')
-- Progress goes first, since the end of its message may be in the same batch.
if outcomes then
  outcomes.apply(codes, true)
end
acknowledge(unpack(cjson.decode(ARGV[3])))
if outcomes then
  outcomes.apply(codes, false)
end
codes[1] = clock.dueIn(keys.due)
return codes
