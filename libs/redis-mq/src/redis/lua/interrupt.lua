#!lua flags=no-writes
-- Ends the XREAD of one process.

local keys = require('keys')
local bell = require('bell')

-- The script asks for leave to write, so that a reader on a replica keeps its connection when this fails.
assert(not require('read-only'), 'Redis takes no writes')
bell.ring(keys.queue, 2000)
