-- Dead letters that failed in one place share one copy of its stack.
-- In `stacks`: id -> the stack around the error's message, and '#<id>' -> how many letters use it.

local keys = require('keys')

-- A full Redis takes no further stack from a ledger that has this many.
local MOST_WHEN_FULL = 20

local stacks = {}

-- Gives the id of the stack, unless it was not stored.
function stacks.add(stack, isFull)
  local id = string.sub(redis.sha1hex(stack), 1, 12)
  if
    isFull
    and redis.call('HLEN', keys.stacks) >= 2 * MOST_WHEN_FULL
    and redis.call('HEXISTS', keys.stacks, id) == 0
  then
    return nil
  end
  redis.call('HINCRBY', keys.stacks, '#' .. id, 1)
  redis.call('HSETNX', keys.stacks, id, stack)
  return id
end

-- Call once a dead letter's record has been deleted or replaced.
function stacks.release(record)
  if redis.call('EXISTS', keys.records) == 0 then
    redis.call('UNLINK', keys.stacks)
  elseif record.trace and redis.call('HINCRBY', keys.stacks, '#' .. record.trace, -1) <= 0 then
    redis.call('HDEL', keys.stacks, record.trace, '#' .. record.trace)
  end
end

return stacks
