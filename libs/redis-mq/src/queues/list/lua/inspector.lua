-- A list as the admin sees it. A bare item has neither an id nor a time.

local keys = require('keys')
local budget = require('redis/budget')

local inspector = {}

function inspector.report()
  return { waiting = redis.call('LLEN', keys.queue) }
end

function inspector.peek(offset, limit, show, popFrom)
  for index = offset, offset + limit - 1 do
    local item = not budget.isSpent() and redis.call('LINDEX', keys.queue, popFrom == 'left' and index or -index - 1)
    if not item then
      return
    end
    budget.spend(item)
    show('', item)
  end
end

return inspector
