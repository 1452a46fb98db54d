-- A list as the admin sees it. A bare item has neither an id nor a time.

local keys = require('keys')
local budget = require('redis/budget')
local dropScheduled = require('engine/producer/drop-scheduled')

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

function inspector.clear(count)
  local items = math.min(redis.call('LLEN', keys.queue), count)
  redis.call('LTRIM', keys.queue, 0, -items - 1)
  return items + dropScheduled(keys.schedule, count - items)
end

function inspector.remove()
  redis.call('UNLINK', keys.queue, keys.schedule, keys.payloads)
end

return inspector
