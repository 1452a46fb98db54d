#!lua flags=no-writes
-- Gives a stream's length, its groups, and 1 if anything trims it or ever has.

local keys = require('keys')
local toMap = require('redis/to-map')
local stream = require('stream')

local info, names = stream.info(), {}
for name in pairs(stream.groups()) do
  names[#names + 1] = name
end
table.sort(names)

local known = toMap(redis.call('HGETALL', keys.history))
local retention = known.named or known.module
local isTrimmed = known.ours and #names > 0
if retention then
  isTrimmed = retention ~= 'false'
end
return { info and info.length or 0, names, (isTrimmed or (info and info['entries-added'] > info.length)) and 1 or 0 }
