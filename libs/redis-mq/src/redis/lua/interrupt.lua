#!lua flags=allow-oom
-- Ends the XREAD of one process.

local keys = require('keys')
local bell = require('bell')

bell.ring(keys.wake, 2000)
