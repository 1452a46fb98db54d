-- The order in which lines are served. In `turns`, a line's score is its priority times 2^31, plus its turn.

local keys = require('keys')

local SPAN = 2 ^ 31
-- More than one script gives out turns.
local SHIFT_STEP = 3000

local turns, newest = {}, {}

local function newestBelow(score, least)
  local last = redis.call('ZRANGE', keys.turns, score - 1, least, 'BYSCORE', 'REV', 'LIMIT', '0', '1', 'WITHSCORES')
  return tonumber(last[2]) or least
end

-- The turns of a priority that is never empty would outgrow their span, so they are shifted down in steps.
local function findNewest(least)
  local top, half = least + SPAN, SPAN / 2
  local found = newestBelow(top, least)
  if found < top - half / 2 then
    return found
  end
  for _, line in ipairs(redis.call('ZRANGE', keys.turns, least + half, top - 1, 'BYSCORE', 'LIMIT', 0, SHIFT_STEP)) do
    redis.call('ZINCRBY', keys.turns, -half, line)
  end
  return newestBelow(top, least)
end

-- The score behind all lines of a priority, given as the 8 hex digits that start their names.
function turns.last(priority)
  newest[priority] = (newest[priority] or findNewest((tonumber(priority, 16) - 2 ^ 31) * SPAN)) + 1
  return newest[priority]
end

-- Puts a line at the back, unless it has a turn already.
function turns.add(line)
  redis.call('ZADD', keys.turns, 'NX', turns.last(string.sub(line, 1, 8)), line)
end

return turns
