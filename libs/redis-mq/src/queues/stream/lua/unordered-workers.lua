#!lua flags=allow-oom
-- Gives the names of the workers that would fetch entries out of order.

local keys = require('keys')

local workers, unordered = redis.call('HGETALL', keys.workers), {}
for at = 1, #workers, 2 do
  -- Every worker asks, so this spares decoding the heartbeats of all the others.
  if not string.find(workers[at + 1], '"exclusive":true', 1, true) then
    unordered[#unordered + 1] = workers[at]
  end
end
return unordered
