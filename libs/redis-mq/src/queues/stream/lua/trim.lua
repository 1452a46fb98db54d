#!lua
-- One step of applying a stream's retention.
-- ARGV: the retention asked for, and 1 if Redis has just refused a send for lack of memory
-- Gives how many entries it dropped, 1 when it is done, and 1 if a broadcast reader holds more.

local memory = require('redis/memory')
local retain = require('retention')

local removed, hasMore, isHeld = retain(ARGV[1], ARGV[2] ~= nil, function()
  return memory.shortfall(ARGV[2])
end)
return { removed, hasMore and 0 or 1, isHeld and 1 or 0 }
