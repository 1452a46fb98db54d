#!lua flags=allow-oom
-- Looks for workers of the group that would fetch entries out of order. One of release 0.1.0 does not say
-- whether it is ordered, but only one that is not reads under its own name.
-- Gives the workers that are not ordered, those of which that is not known, the group's position, and
--   1 if it has lanes.

local keys = require('keys')
local toMap = require('redis/to-map')
local group = require('group')
local lanes = require('lanes')

local position, isConsumer = group.lastDelivered(), {}
for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', keys.queue, group.name)) do
  isConsumer[toMap(flat).name] = true
end

local unordered, unknown = {}, {}
for name, json in pairs(toMap(redis.call('HGETALL', keys.workers))) do
  local isOrdered = cjson.decode(json).exclusive
  if isOrdered == false or (isOrdered == nil and isConsumer[name]) then
    table.insert(unordered, name)
  elseif isOrdered == nil then
    table.insert(unknown, name)
  end
end
return { unordered, unknown, position, lanes.exist() and 1 or 0 }
