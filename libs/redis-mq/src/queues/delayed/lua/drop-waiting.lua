-- Drops the messages of an id that wait to run again. A redriven one was asked for, so only a cancel drops it.

local keys = require('keys')
local index = require('engine/ledger/index')
local records = require('engine/ledger/records')

-- Gives how many, and whether any is left.
return function(id, isCancel)
  local dropped, isAnyLeft = 0, false
  for _, token in ipairs(index.tokensOf(keys.taken, id)) do
    if (isCancel or not records.read(token).redriven) and redis.call('ZREM', keys.due, token) == 1 then
      records.delete(token)
      index.remove(keys.taken, { token })
      dropped = dropped + 1
    else
      isAnyLeft = true
    end
  end
  return dropped, isAnyLeft
end
