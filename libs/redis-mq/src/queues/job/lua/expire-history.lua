#!lua flags=allow-oom
-- One step of applying the retention where no worker does.
-- Gives the ms until it is to run again, or -1.

local history = require('history')

local _, hasMore = history.trim()
return hasMore and 0 or history.dueIn()
