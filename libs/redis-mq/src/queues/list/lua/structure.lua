-- A list as the ledger sees it. An item leaves the list and enters `held` in one script, under a
-- token of its own, so a crash cannot lose it and equal items stay distinct.

local keys = require('keys')
local budget = require('redis/budget')
local base = require('engine/ledger/base-structure')
local caller = require('engine/ledger/caller')

local list = setmetatable({ schedule = keys.schedule }, { __index = base })

function list.assertReadable()
  redis.call('LLEN', keys.queue)
end

-- `pop` is RPOP or LPOP. Gives the start of the tokens, which count on from 1000, and the items.
function list.fetch(wanted, pop)
  local items, count = {}, 0
  budget.inSteps(wanted, function(step)
    local some = redis.call(pop, keys.queue, step) or {}
    budget.spend(some)
    for i = 1, #some do
      items[count + i] = some[i]
    end
    count = count + #some
    return #some
  end)
  if count == 0 then
    return { '', items }, 0
  end
  local serial = base.nextSerial()
  local prefix, fields = caller.worker .. ' ' .. serial, {}
  for i = 1, count do
    fields[2 * i - 1] = prefix .. (999 + i)
    fields[2 * i] = items[i]
  end
  redis.call('HSET', keys.held, unpack(fields))
  return { serial, items }, count
end

return list
