-- One step of making the index of dead letters complete: format version 1 has none.
--
-- ARGV  group, '', 'add' those that are missing or 'remove' those that are gone, a scan cursor
-- Gives the next cursor, which is 0 at the end.

local isAdding = ARGV[3] == 'add'
local cursor, page = unpack(redis.call('ZSCAN', isAdding and dead or buried, ARGV[4], 'COUNT', 1000))
for i = 1, #page, 2 do
  local length, rest = string.match(page[i], '^(%d+):(.*)$')
  local token = length and string.sub(rest, length + 1) .. ' ' .. string.sub(rest, 1, length) or page[i]
  structure.markDead(token, isAdding or redis.call('ZSCORE', dead, token) ~= false)
end
return cursor
