-- A delayed set is its own schedule.

local keys = require('keys')
local dropWaiting = require('drop-waiting')

-- The newest schedule of an id wins.
return {
  sizeCommand = 'ZCARD',
  schedule = keys.queue,
  onScheduled = redis.call('EXISTS', keys.due) == 1 and dropWaiting,
}
