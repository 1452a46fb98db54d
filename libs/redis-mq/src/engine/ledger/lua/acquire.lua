#!lua flags=allow-oom
-- Grants starts under a rate limit.
-- ARGV: max, per, starts wanted
-- Gives the starts granted and, if none, the ms until one can be.

local rate = require('rate')

local per = tonumber(ARGV[4])
local room, retryIn = rate.room(tonumber(ARGV[3]), per)
local granted = math.min(room, ARGV[5])
rate.grant(granted, per)
return { granted, retryIn }
