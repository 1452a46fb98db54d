#!lua flags=no-writes
-- Reads entries for a broadcast, with what the reader needs to notice that it has missed some.
-- ARGV: the id to read after or '$', the ms since '$' was meant, count, 1 to get the facts in any case, and the
--   reader as follow.lua takes it
-- Gives the ids and fields of the entries, the id read after, 1 if there may be more and,
--   unless the read plainly follows on from that id, the facts: the stream's first and last ids, how many
--   entries it has ever had, how many are gone, and 1 if some of those came after that id.

local keys = require('keys')
local readers = require('readers')
local sizes = require('sizes')
local stream = require('stream')

local after, count = ARGV[1], ARGV[3]

local function read(facts)
  local ids, fields, sizesRead, hasMore = stream.read('(' .. after, '+', tonumber(count))
  if not require('read-only') then
    readers.note(ARGV[5], after, ARGV[6])
    sizes.noteRead(ids, sizesRead, after)
  end
  return { ids, fields, after, hasMore, facts }
end

-- XINFO copies the stream's first and last entries, however large, so it is kept off the usual path.
if ARGV[4] ~= '1' and #redis.call('XREVRANGE', keys.queue, after, '-', 'COUNT', 1) == 1 then
  local reply = read()
  if #reply[1] > 0 then
    return reply
  end
end

local info = stream.info()
if not info then
  return { {}, {}, after == '$' and '0-0' or after, false, { '0-0', '0-0', 0, 0 } }
end
local last, added = info['last-generated-id'], info['entries-added']
after = after == '$' and stream.lastIdAgo(last, ARGV[2]) or after
return read({ info['recorded-first-entry-id'], last, added, added - info.length, stream.hasLostAfter(info, after) })
