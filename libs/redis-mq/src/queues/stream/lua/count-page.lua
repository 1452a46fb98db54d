#!lua flags=allow-oom
-- Counts one page of entries without sending them.
-- ARGV: start, end, the size of a page
-- Gives the count and the start of the next page.

local keys = require('keys')

local entries = redis.call('XRANGE', keys.queue, ARGV[1], ARGV[2], 'COUNT', ARGV[3])
return { #entries, #entries > 0 and '(' .. entries[#entries][1] or ARGV[1] }
