#!lua flags=allow-oom
-- Looks a job up.
-- ARGV: id
-- Gives its snapshot, or nothing.

local keys = require('keys')
local facts = require('facts')
local snapshot = require('snapshot')
local timers = require('timers')

redis.call('HLEN', keys.queue)
timers.run()
local token = facts.tokenOf(ARGV[3])
return token and snapshot(token, facts.read(token), true)
