-- A list as the admin sees it. A bare item has neither an id nor a time.

local keys = require('keys')

local inspector = {}

function inspector.report()
  return { waiting = redis.call('LLEN', keys.queue) }
end

function inspector.peek(offset, limit, show, popFrom)
  local last, isLeft = offset + limit - 1, popFrom == 'left'
  local items = redis.call('LRANGE', keys.queue, isLeft and offset or -last - 1, isLeft and last or -offset - 1)
  for i = 1, offset < redis.call('LLEN', keys.queue) and #items or 0 do
    show('', items[isLeft and i or #items + 1 - i])
  end
end

return inspector
