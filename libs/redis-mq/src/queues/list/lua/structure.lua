-- A list as the ledger sees it. An item leaves the list and enters `held` in one script, under a
-- token of its own, so it is never nowhere and equal items stay distinct.

local keys = require('keys')
local base = require('engine/ledger/base-structure')
local caller = require('engine/ledger/caller')

local list = setmetatable({ schedule = keys.schedule }, { __index = base })

-- `pop` is RPOP or LPOP. Gives the start of the tokens, which count on from 1000, and the items.
function list.fetch(wanted, pop)
  local items = wanted > 0 and redis.call(pop, keys.queue, wanted)
  if not items then
    return { '', {} }, 0
  end
  local serial = base.nextSerial()
  local prefix, fields = caller.worker .. ' ' .. serial, {}
  for i = 1, #items do
    fields[2 * i - 1] = prefix .. (999 + i)
    fields[2 * i] = items[i]
  end
  redis.call('HSET', keys.held, unpack(fields))
  return { serial, items }, #items
end

return list
