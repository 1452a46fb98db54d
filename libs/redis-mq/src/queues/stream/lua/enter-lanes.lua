#!lua flags=allow-oom
-- Delivers entries that an ordered worker was shown into the lanes of their keys. Only the worker
-- can work out a key, so this is a compare-and-set: if another got there first, nothing changes.
-- ARGV: the id that the entries follow, how many the worker has room for, then (id, lane) for each
-- Gives the ids of those that the worker now holds, as one text, or nothing if the first has to wait for its lane.

local keys = require('keys')
local caller = require('engine/ledger/caller')
local held = require('engine/ledger/held')
local group = require('group')
local lanes = require('lanes')
local rewound = require('rewound')
local sizes = require('sizes')
local stream = require('stream')

caller.assertRegistered()
local after, shown, names = ARGV[3], {}, {}
if group.lastDelivered() ~= after then
  return ''
end
for at = 5, #ARGV, 2 do
  shown[#shown + 1], names[#names + 1] = ARGV[at], ARGV[at + 1]
end
local tails, laneOf, count = lanes.tailsOf(names), {}, 0
for i, id in ipairs(shown) do
  -- After a rewind a lane can hold later entries. They leave it as they come up, to be read again in turn.
  local tail = tails[names[i]]
  if tail and not stream.isBefore(tail, id) then
    break
  end
  laneOf[id], count = names[i], i
end
if count == 0 then
  return nil
end

-- Some may have been deleted since they were shown. A few are quicker to count than to rule that out.
local last = shown[count]
if count < 20 or stream.hasLostAfter(stream.info(), after) or not stream.fieldsOf(last) then
  count = #redis.call('XRANGE', keys.queue, '(' .. after, last)
end
group.generation()
local ids, _, bytes = group.read(group.LEDGER_CONSUMER, count)
if #ids == 0 then
  return ''
end
sizes.noteRead(ids, bytes, after)
local areTailsKnown = not rewound.forgetEarlierRuns(ids)
names = {}
for i, id in ipairs(ids) do
  -- An entry was not shown only if the stream has been begun again.
  names[i] = laneOf[id] or ''
  areTailsKnown = areTailsKnown and laneOf[id] ~= nil
end
local wanted = redis.call('HEXISTS', keys.state, 'paused') == 0 and tonumber(ARGV[4]) or 0
local taken = lanes.enter(ids, names, areTailsKnown and tails, wanted)
held.add(taken)
return table.concat(taken, ' ')
