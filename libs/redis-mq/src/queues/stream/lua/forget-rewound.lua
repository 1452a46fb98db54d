#!lua flags=allow-oom
-- After a rewind: forgets the retries and dead letters of entries that the group will read again.
-- ARGV: 'due' or 'dead', a scan cursor
-- Gives the next cursor, which is 0 at the end.

local keys = require('keys')
local ledger = require('engine/ledger/ledger')
local group = require('group')
local stream = require('stream')

local set, position = ARGV[3] == 'due' and keys.due or keys.dead, group.lastDelivered()
local cursor, page = unpack(redis.call('ZSCAN', set, ARGV[4], 'COUNT', 100))
for i = 1, #page, 2 do
  local token = page[i]
  -- An entry in a lane keeps its place there. Of one that was trimmed, the ledger has the only copy.
  if stream.isBefore(position, token) and redis.call('HEXISTS', keys.lanes, token) == 0 and stream.fieldsOf(token) then
    redis.call('ZREM', set, token)
    ledger.forget(token)
  end
end
return cursor
