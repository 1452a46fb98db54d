#!lua flags=allow-oom
-- Grants starts under a limit of `max` in any `per` milliseconds. `keys.rate` lists the grants in
-- the window, each as 'time total-before total-after'.
-- ARGV: max, per, starts wanted
-- Gives the starts granted and, if none, the ms until one can be.

local keys = require('keys')
local clock = require('redis/clock')

local max, per, wanted = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local now, digits = clock.now, clock.digits

local function grantAt(index)
  local at, before, after = string.match(redis.call('LINDEX', keys.rate, index) or '', '(%d+) (%d+) (%d+)')
  return at and { at = tonumber(at), before = tonumber(before), after = tonumber(after) }
end

local oldest = grantAt(0)
if oldest and oldest.at + per < now then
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
  oldest = grantAt(0)
end

local total = oldest and grantAt(-1).after or 0
local granted = math.min(wanted, max - (oldest and total - oldest.before or 0))
if granted <= 0 then
  return { 0, oldest.at + per - now + 1 }
end
redis.call('RPUSH', keys.rate, digits(now) .. ' ' .. digits(total) .. ' ' .. digits(total + granted))
redis.call('PEXPIRE', keys.rate, math.ceil(per) + 1)
return { granted, 0 }
