-- A list as the admin sees it. A bare item has neither an id nor a time.

local keys = require('keys')
local dropScheduled = require('engine/producer/drop-scheduled')

local inspector = {}

function inspector.report()
  return { waiting = redis.call('LLEN', keys.queue) }
end

-- An item's position is how far it is from the end that its handler reads.
function inspector.browse(segment, page, usual)
  if segment ~= 'unread' then
    return usual()
  end
  local isFromLeft = (page.argument ~= '' and page.argument or redis.call('HGET', keys.state, 'order')) == 'left'
  local first, beyond = 0, redis.call('LLEN', keys.queue)
  if page.hasStart then
    first, beyond = page.fromStart(first, beyond, tonumber(page.score) or 0, true)
  end
  return page.byRank(first, beyond, function(from, to)
    local items = redis.call('LRANGE', keys.queue, isFromLeft and from or -to - 1, isFromLeft and to or -from - 1)
    for at = page.isReverse and to or from, page.isReverse and from or to, page.isReverse and -1 or 1 do
      page.add('', function()
        return items[isFromLeft and at - from + 1 or to - at + 1]
      end, tostring(at), '')
    end
    return tostring(page.isReverse and from or to), ''
  end)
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
