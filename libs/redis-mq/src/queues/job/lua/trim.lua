#!lua
-- One step of housekeeping: applies the retention, lets go of what silent watchers have kept, and wakes keys
-- whose limit has changed.
-- ARGV: from a worker, the retention that its contract names or '', and its `perKey` as JSON. Without them,
--   Redis has just refused a send for lack of memory.
-- Gives how many jobs and watchers it dropped, and 1 when it is done.

local memory = require('redis/memory')
local history = require('history')
local limits = require('limits')
local timers = require('timers')
local watchers = require('watchers')

local isWorker = ARGV[3] ~= nil
history.setRetention(ARGV[3] or '')
timers.run()
local isWaking = isWorker and limits.wakeIfChanged(cjson.decode(ARGV[4]))
local shortfall = memory.shortfall(not isWorker)
local dropped, hasMore = history.trim(shortfall)
local isAnyDismissed = watchers.dismissSilent(shortfall > 0)
hasMore = hasMore or isWaking or isAnyDismissed or timers.dueIn() == 0
return { dropped + (isAnyDismissed and 1 or 0), hasMore and 0 or 1 }
