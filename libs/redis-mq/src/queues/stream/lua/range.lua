#!lua flags=no-writes
-- Reads or counts entries, as far as one budget goes.
-- ARGV: start, end, count, and 'count', 'forward' or 'reverse', for which start is the higher id
-- Gives how many entries, the last id, 1 if there may be more, and unless counting the ids and fields.

local stream = require('stream')

local ids, fields, _, hasMore = stream.read(ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == 'reverse')
return { #ids, ids[#ids] or '', hasMore and 1 or 0, ARGV[4] ~= 'count' and { ids, fields } }
