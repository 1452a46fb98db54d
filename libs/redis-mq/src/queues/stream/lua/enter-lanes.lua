#!lua flags=allow-oom
-- Delivers entries that an ordered worker was shown into the lanes of their keys. Only the worker
-- can work out a key, so this is a compare-and-set: if another got there first, nothing changes.
-- ARGV: the id that the entries follow, then (id, lane) for each
-- Gives 0 if the first has to wait for its lane.

local keys = require('keys')
local group = require('group')
local lanes = require('lanes')
local rewound = require('rewound')
local sizes = require('sizes')
local stream = require('stream')

local after, last, laneOf, checked = ARGV[3], nil, {}, {}
if group.lastDelivered() ~= after then
  return 1
end
for at = 4, #ARGV, 2 do
  local id, lane = ARGV[at], ARGV[at + 1]
  -- After a rewind a lane can hold later entries. They leave it as they come up, to be read again in turn.
  local tail = not checked[lane] and redis.call('HGET', keys.lanes, 'tail ' .. lane)
  if tail and not stream.isBefore(tail, id) then
    break
  end
  last, laneOf[id], checked[lane] = id, lane, true
end
if not last then
  return 0
end

-- Some may have been deleted since they were shown.
local count = #redis.call('XRANGE', keys.queue, '(' .. after, last)
group.generation()
local ids, _, bytes = group.read(group.LEDGER_CONSUMER, count)
sizes.add(after, ids, bytes)
rewound.forgetEarlierRuns(ids)
local names = {}
for i, id in ipairs(ids) do
  names[i] = laneOf[id] or ''
end
lanes.enter(ids, names)
return 1
