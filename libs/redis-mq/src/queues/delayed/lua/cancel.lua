#!lua flags=allow-oom
-- Removes a message by its id, whether it waits for its time or to run again.
-- ARGV: id
-- Gives 1 if it removed any and no worker holds one with this id.

local keys = require('keys')
local dropWaiting = require('drop-waiting')

local id = ARGV[3]
local removed = redis.call('ZREM', keys.queue, id)
redis.call('HDEL', keys.payloads, id)
local dropped, isHeld = dropWaiting(id, true)
return (removed + dropped > 0 and not isHeld) and 1 or 0
