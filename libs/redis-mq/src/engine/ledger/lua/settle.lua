#!lua
-- Stores outcomes that no fetch has carried.
-- ARGV: a batch, as outcomes.lua takes it
-- Gives what outcomes.lua does or nothing, and the ms until the next message is due again or -1.

local keys = require('keys')
local clock = require('redis/clock')
local caller = require('caller')
local storeOutcomes = require('outcomes')

caller.assertRegistered()
return { storeOutcomes(3) or false, clock.dueIn(keys.due) }
