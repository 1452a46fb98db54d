-- A limit of `max` starts in any `per` milliseconds. `keys.rate` lists the grants in the window, each as
-- 'time total-before total-after'.

local keys = require('keys')
local clock = require('redis/clock')

local now, digits = clock.now, clock.digits
local rate = {}

local function grantAt(index)
  local at, before, after = string.match(redis.call('LINDEX', keys.rate, index) or '', '(%d+) (%d+) (%d+)')
  return at and { at = tonumber(at), before = tonumber(before), after = tonumber(after) }
end

local function oldestInWindow(per)
  local oldest = grantAt(0)
  if not oldest or oldest.at + per >= now then
    return oldest
  end
  -- Any number of grants can have left the window, so the first that has not is found by halving.
  local low, high = 1, redis.call('LLEN', keys.rate)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if grantAt(middle).at + per < now then
      low = middle + 1
    else
      high = middle
    end
  end
  redis.call('LTRIM', keys.rate, low, -1)
  return grantAt(0)
end

-- How many starts can be granted and, if none, the ms until one can be.
function rate.room(max, per)
  local oldest = oldestInWindow(per)
  if not oldest then
    return max, 0
  end
  local room = max - (grantAt(-1).after - oldest.before)
  if room > 0 then
    return room, 0
  end
  return 0, oldest.at + per - now + 1
end

function rate.grant(count, per)
  if count > 0 then
    local total = (grantAt(-1) or { after = 0 }).after
    redis.call('RPUSH', keys.rate, digits(now) .. ' ' .. digits(total) .. ' ' .. digits(total + count))
    redis.call('PEXPIRE', keys.rate, math.ceil(per) + 1)
  end
end

return rate
