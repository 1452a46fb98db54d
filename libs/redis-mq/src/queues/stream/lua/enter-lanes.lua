#!lua flags=allow-oom
-- Delivers entries that an ordered worker was shown into the lanes of their keys. Only the worker
-- can work out a key, so this is a compare-and-set: if another got there first, nothing changes.
-- ARGV: the id that the entries follow, then (id, lane) for each

local keys = require('keys')
local toMap = require('redis/to-map')
local group = require('group')
local lanes = require('lanes')

local after = ARGV[3]
local count = group.lastDelivered() == after and #redis.call('XRANGE', keys.queue, '(' .. after, ARGV[#ARGV - 1]) or 0
if count == 0 then
  return
end

local laneOf = toMap({ unpack(ARGV, 4) })
local reply = redis.call('XREADGROUP', 'GROUP', group.name, group.LEDGER_CONSUMER, 'COUNT', count, 'STREAMS', keys.queue, '>')
local ids = {}
for i, entry in ipairs(reply[1][2]) do
  ids[i] = entry[1]
  lanes.enter(laneOf[ids[i]] or '', ids[i])
end
group.revive(ids)
