#!lua
-- One step of housekeeping: applies the retention, and lets go of what silent watchers have kept.
-- ARGV: the retention that the contract names or '', and 1 if Redis has just refused a send for lack of memory
-- Gives how many jobs and watchers it dropped, and 1 when it is done.

local memory = require('redis/memory')
local history = require('history')
local timers = require('timers')
local watchers = require('watchers')

history.setRetention(ARGV[3])
timers.run()
local shortfall = memory.shortfall(ARGV[4])
local dropped, hasMore = history.trim(shortfall)
local isAnyDismissed = watchers.dismissSilent(shortfall > 0)
return { dropped + (isAnyDismissed and 1 or 0), (isAnyDismissed or hasMore or timers.dueIn() == 0) and 0 or 1 }
