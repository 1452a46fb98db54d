#!lua
-- One step of applying a stream's retention.
-- ARGV: the retention asked for, and 1 if Redis has just refused a send for lack of memory
-- Gives how many entries it dropped, 1 when it is done, and 1 if a broadcast reader holds more.

local memory = require('redis/memory')
local retain = require('retention')

-- Default history gives way from this share of maxmemory on, so that other writers find room too.
local SHARE = 0.8

local removed, hasMore, isHeld = retain(ARGV[1], ARGV[2] ~= nil, function()
  local room = not ARGV[2] and memory.roomBelow(SHARE)
  return room and -room or (ARGV[2] or memory.isFull) and math.huge or 0
end)
return { removed, hasMore and 0 or 1, isHeld and 1 or 0 }
