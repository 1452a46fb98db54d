#!lua flags=allow-oom
-- One step of applying the retention where no worker does.
-- Gives the ms until it is to run again, or -1.

local memory = require('redis/memory')
local history = require('history')
local watchers = require('watchers')

local shortfall = memory.shortfall()
local _, hasMore = history.trim(shortfall)
return (hasMore or watchers.dismissSilent(shortfall > 0)) and 0 or history.dueIn()
