#!lua flags=allow-oom
-- Reads entries for a broadcast, with what the reader needs to notice that it has missed some.
-- ARGV: the id to read after or '$', the ms since '$' was meant, count, 1 to get the facts in any case
-- Gives the id read after, the entries and, unless the read plainly follows on from that id, the
--   facts: the stream's first and last ids, how many entries it has ever had, how many are gone.

local keys = require('keys')
local stream = require('stream')

local after, count = ARGV[1], ARGV[3]

local function read()
  return count == '0' and {} or redis.call('XRANGE', keys.queue, '(' .. after, '+', 'COUNT', count)
end

-- XINFO copies the stream's first and last entries, however large, so it is kept off the usual path.
if ARGV[4] ~= '1' and #redis.call('XREVRANGE', keys.queue, after, '-', 'COUNT', 1) == 1 then
  local entries = read()
  if #entries > 0 then
    return { after, entries }
  end
end

local info = stream.info()
if not info then
  return { after == '$' and '0-0' or after, {}, { '0-0', '0-0', 0, 0 } }
end
local last, added = info['last-generated-id'], info['entries-added']
after = after == '$' and stream.lastIdAgo(last, ARGV[2]) or after
return { after, read(), { info['recorded-first-entry-id'], last, added, added - info.length } }
