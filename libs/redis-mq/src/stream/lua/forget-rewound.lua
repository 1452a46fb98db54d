-- After a rewind: forgets the retries and dead letters of entries that the group will read again.
--
-- ARGV  group, '', 'due' or 'dead', a scan cursor
-- Gives the next cursor, which is 0 at the end.

local set, position = ARGV[3] == 'due' and due or dead, lastDelivered()
local cursor, page = unpack(redis.call('ZSCAN', set, ARGV[4], 'COUNT', 100))
for i = 1, #page, 2 do
  local token = page[i]
  -- An entry in a lane keeps its place there. Of one that was trimmed, the ledger has the only copy.
  if isBefore(position, token) and redis.call('HEXISTS', lanes, token) == 0 and #redis.call('XRANGE', source, token, token) == 1 then
    redis.call('ZREM', set, token)
    forget(token)
  end
end
return cursor
