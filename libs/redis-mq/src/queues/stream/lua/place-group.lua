#!lua flags=allow-oom
-- Creates a group, with its stream if need be, or moves one that exists.
-- ARGV: group, 'CREATE' or 'SETID', the id to continue after or '$', the ms since '$' was meant, and
--   the id that it meant last time
-- Gives 1 if it did so or 0 if the group was already there, the id that it resolved, and 1 if entries
--   after that id have been trimmed.

local keys = require('keys')
local signal = require('redis/signal')
local stream = require('stream')

local group, verb, id, ago, earlier = unpack(ARGV)
local info = stream.info() or { ['last-generated-id'] = '0-0', ['entries-added'] = 0, length = 0 }
local last = info['last-generated-id']

-- A group that is made again must not skip what came since its handler started.
if id == '$' and earlier then
  id = stream.isBefore(last, earlier) and '0-0' or earlier
elseif id == '$' then
  id = stream.lastIdAgo(last, ago)
end
if verb == 'CREATE' and stream.groups()[group] then
  return { 0, id }
end

local command = { 'XGROUP', verb, keys.queue, group, id, verb == 'CREATE' and 'MKSTREAM' or nil }
if id == last then
  table.insert(command, 'ENTRIESREAD')
  table.insert(command, info['entries-added'])
end
redis.call(unpack(command))
if verb == 'SETID' then
  signal.send(keys.bell)
end
return { 1, id, stream.hasLostAfter(info, id) }
