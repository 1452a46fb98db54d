#!lua flags=no-writes
-- One step of counting the jobs that wait, by key. A key comes once for each of its priorities.
-- ARGV: the line to go on after, or ''
-- Gives a flat list of (key, count), and the line to go on after if there may be more.

local lines = require('lines')

return { lines.count(ARGV[3], 500) }
