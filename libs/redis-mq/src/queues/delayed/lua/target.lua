-- A delayed set is its own schedule. A batch that puts a new time first wakes the workers.

local keys = require('keys')
local bell = require('redis/bell')
local clock = require('redis/clock')
local dropWaiting = require('drop-waiting')

-- Workers poll twice a second, so a time further off than this needs no wake-up.
local WORTH_WAKING = 1000

local function firstTime()
  return redis.pcall('ZRANGE', keys.queue, 1e11, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
end

local before = firstTime()
local target = { sizeCommand = 'ZCARD', schedule = keys.queue }
-- The newest schedule of an id wins.
target.onScheduled = redis.call('EXISTS', keys.due) == 1 and dropWaiting

function target.finish()
  local first = firstTime()
  if first and first ~= before and first - clock.now < WORTH_WAKING then
    bell.ring(keys.bell)
  end
end

return target
