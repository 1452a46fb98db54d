#!lua flags=no-writes
-- Looks a job up.
-- ARGV: id
-- Gives its snapshot, or nothing.

local facts = require('facts')
local refresh = require('refresh')
local snapshot = require('snapshot')

refresh()
local token = facts.tokenOf(ARGV[3])
return token and snapshot(token, facts.read(token), true)
