#!lua flags=allow-oom
-- One step of giving up default history, after Redis has refused a send for lack of memory. Fresh jobs go only when nothing
-- else is left, so the sender is to try again after each step.
-- Gives 1 if it has freed anything.

local history = require('history')
local watchers = require('watchers')

local isAnyFreed = history.trim(math.huge) > 0 or watchers.dismissSilent(true) or history.trim(0, math.huge) > 0
return isAnyFreed and 1 or 0
