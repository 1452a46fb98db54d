-- Delivers entries that an ordered worker was shown into the lanes of their keys. Only the worker
-- can work out a key, so this is a compare-and-set: if another got there first, nothing changes.
--
-- ARGV  group, worker, the id that the entries follow, then (id, lane) for each
-- Gives 1 if the entries are in their lanes.

if lastDelivered() ~= ARGV[3] then
  return 0
end
local laneOf = toMap({ unpack(ARGV, 4) })
local shown = redis.call('XRANGE', source, '(' .. ARGV[3], ARGV[#ARGV - 1])
if #shown == 0 then
  return 0
end

local reply = redis.call('XREADGROUP', 'GROUP', group, LEDGER_CONSUMER, 'COUNT', #shown, 'STREAMS', source, '>')
for _, entry in ipairs(reply[1][2]) do
  revive({ entry[1] })
  structure.enterLane(laneOf[entry[1]] or '', entry[1])
end
return 1
