#!lua flags=allow-oom
-- Applies a stream's retention.
-- ARGV: the retention asked for
-- Gives 1 if more is left to trim.

local retain = require('retention')

return retain(ARGV[1]) and 1 or 0
