-- A delayed set as the admin sees it.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local dropScheduled = require('engine/producer/drop-scheduled')
local scores = require('scores')

local inspector = {}

local function showRanges(ranges, offset, limit, show)
  for _, range in ipairs(ranges) do
    local at = offset
    limit = limit - budget.inSteps(limit, function(step)
      local page = redis.call('ZRANGE', keys.queue, range[1], range[2], 'BYSCORE', 'LIMIT', at, step, 'WITHSCORES')
      for i = 1, #page, 2 do
        local payload = redis.call('HGET', keys.payloads, page[i])
        budget.spend(payload or page[i])
        show(payload and ' ' .. page[i] or '', payload or page[i], clock.digits(scores.toMillis(page[i + 1])))
      end
      at = at + step
      return #page / 2
    end)
    offset = math.max(offset - redis.call('ZCOUNT', keys.queue, range[1], range[2]), 0)
  end
end

function inspector.report()
  local first, later = scores.first(), scores.later
  return {
    waiting = redis.call('ZCARD', keys.queue),
    notYetDue = redis.call('ZCOUNT', keys.queue, unpack(later[1])) + redis.call('ZCOUNT', keys.queue, unpack(later[2])),
    since = first <= clock.now and math.max(first, 0) or nil,
  }
end

function inspector.peek(offset, limit, show)
  showRanges(scores.due, offset, limit, show)
end

function inspector.peekScheduled(offset, limit, show)
  showRanges(scores.later, offset, limit, show)
end

function inspector.clear(count)
  return dropScheduled(keys.queue, count)
end

function inspector.remove()
  redis.call('UNLINK', keys.queue, keys.payloads, keys.taken, keys.buried, keys.bell)
end

return inspector
