#!lua
-- One step of applying a stream's retention.
-- ARGV: the retention asked for, and 1 if Redis has just refused a send for lack of memory
-- Gives how many entries it dropped, 1 when it is done, 1 if a broadcast reader holds more, and the ms until
--   more will be past the retention's age or -1.

local clock = require('redis/clock')
local memory = require('redis/memory')
local retain = require('retention')
local stream = require('stream')

-- A little late, so that one call drops many. An entry that is past its age and still there is needed by a group.
local function dueIn(maxAge)
  local info = maxAge and stream.info()
  if not info or info.length == 0 then
    return -1
  end
  local left = string.match(info['recorded-first-entry-id'], '%d+') + maxAge - clock.now
  return left >= 0 and math.min(left + maxAge / 10, 2 ^ 50) or -1
end

local removed, hasMore, isHeld, maxAge = retain(ARGV[1], ARGV[2] ~= nil, function()
  return memory.shortfall(ARGV[2])
end)
return { removed, hasMore and 0 or 1, isHeld and 1 or 0, dueIn(maxAge) }
