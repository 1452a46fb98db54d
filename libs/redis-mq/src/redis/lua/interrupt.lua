#!lua flags=no-writes
-- Ends the XREAD of one process.

local keys = require('keys')
local signal = require('signal')

-- The script asks for leave to write, so that a reader on a replica keeps its connection when this fails.
assert(not require('read-only'), 'Redis takes no writes')
signal.send(keys.queue, 2000)
