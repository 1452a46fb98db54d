-- Ends messages that have succeeded, and passes over any that the caller no longer holds. It takes JSON: the tokens
-- of new messages, those of messages from the ledger, how many were never held, the bytes of all, and the tokens of those
-- that have a result. The results are the last arguments of the script.

local keys = require('keys')
local caller = require('caller')
local overdraft = require('overdraft')
local memory = require('redis/memory')
local records = require('records')
local structure = require('$structure')

-- Gives how many the caller held, and how many of those had a record.
local function finishFromLedger(tokens, results)
  local held = {}
  for _, token in ipairs(tokens) do
    if redis.call('HDEL', keys.held, caller.worker .. ' ' .. token) == 1 then
      held[#held + 1] = token
    end
  end
  if #held == 0 then
    return 0, 0
  elseif structure.finishAll then
    structure.finishAll(held)
  else
    for _, token in ipairs(held) do
      structure.finish(token, 'completed', results)
    end
  end
  return #held, records.delete(unpack(held))
end

return function(successes)
  local new, again, handled, bytes, withResults = unpack(cjson.decode(successes))
  local results, before, recordsGone = {}, #ARGV - #withResults, 0
  for i = 1, #withResults do
    results[withResults[i]] = ARGV[before + i]
  end
  if #new > 0 then
    local count, freed = structure.acknowledge(new, results, bytes)
    handled, bytes = handled + count, freed or bytes
  end
  if #again > 0 then
    local count
    count, recordsGone = finishFromLedger(again, results)
    handled = handled + count
  end
  records.count('handled', handled)
  if memory.isFull and handled > 0 then
    overdraft.refund(recordsGone, bytes)
  end
end
