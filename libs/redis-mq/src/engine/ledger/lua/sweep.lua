#!lua flags=allow-oom
-- Clears what is left of a queue that is empty and that no live worker reads.
-- Gives 1 if nothing is left of it.

local keys = require('keys')
local updateExpiry = require('expiry')
local liveness = require('liveness')
local structure = require('$structure')

if structure.trim then
  structure.trim()
end
local contents = structure.contents or { structure.schedule }
if redis.call('EXISTS', keys.queue, keys.held, keys.due, keys.dead, unpack(contents)) > 0 then
  return 0
end
for _, json in ipairs(redis.call('HVALS', keys.workers)) do
  if not liveness.looksDead(cjson.decode(json), false) then
    return 0
  end
end
redis.call('UNLINK', keys.workers, unpack(structure.leftovers or {}))
updateExpiry()
return 1 - redis.call('EXISTS', keys.state)
