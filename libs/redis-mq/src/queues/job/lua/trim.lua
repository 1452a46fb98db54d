#!lua
-- One step of housekeeping: applies the retention, and lets go of what silent watchers have kept.
-- ARGV: the retention that the contract names or '', and 1 if Redis has just refused a send for lack of memory
-- Gives how many jobs it dropped, and 1 when it is done.

local memory = require('redis/memory')
local history = require('history')
local timers = require('timers')
local watchers = require('watchers')

history.setRetention(ARGV[3])
timers.run()
local dropped, hasMore = history.trim(memory.shortfall(ARGV[4]))
return { dropped, (watchers.dismissSilent() or hasMore or timers.dueIn() == 0) and 0 or 1 }
