#!lua flags=allow-oom
-- One step of making the index of dead letters complete: letters that release 0.1.0 stored are not in it.
-- ARGV: 'add' those that are missing or 'remove' those that are gone, a scan cursor
-- Gives the next cursor, which is 0 at the end.

local keys = require('keys')
local index = require('index')

local isAdding = ARGV[3] == 'add'
local cursor, page = unpack(redis.call('ZSCAN', isAdding and keys.dead or keys.buried, ARGV[4], 'COUNT', 1000))
for i = 1, #page, 2 do
  local length, rest = string.match(page[i], '^(%d+):(.*)$')
  local token = length and string.sub(rest, length + 1) .. ' ' .. string.sub(rest, 1, length) or page[i]
  local update = redis.call('ZSCORE', keys.dead, token) and index.add or index.remove
  update(keys.buried, { token })
end
return cursor
