-- Ends messages that have succeeded, and passes over any that the caller no longer holds. It takes JSON: the tokens
-- of new messages, those of messages from the ledger, how many were never held, the bytes of all, and the tokens of those
-- that have a result. The results are the last arguments of the script.

local keys = require('keys')
local caller = require('caller')
local overdraft = require('overdraft')
local records = require('records')
local structure = require('$structure')

return function(successes)
  local new, again, handled, bytes, withResults = unpack(cjson.decode(successes))
  local results, before = {}, #ARGV - #withResults
  for i = 1, #withResults do
    results[withResults[i]] = ARGV[before + i]
  end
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
