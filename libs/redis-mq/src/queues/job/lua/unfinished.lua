#!lua flags=no-writes
-- Finds the unfinished jobs of an id.
-- ARGV: id
-- Gives their tokens.

local refresh = require('refresh')
local states = require('states')

refresh()
return states.unfinishedOf(ARGV[3])
