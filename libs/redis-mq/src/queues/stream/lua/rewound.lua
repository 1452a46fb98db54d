-- After a rewind, an entry that the group will read again is waiting, and nothing else. But its dead
-- letter is the only copy if the entry is trimmed, so it is kept in `rewound` until the entry is read.

local keys = require('keys')
local records = require('engine/ledger/records')
local stacks = require('engine/ledger/stacks')
local group = require('group')
local lanes = require('lanes')
local stream = require('stream')

local STEP = 500

local rewound = {}

function rewound.setAside(token, diedAt)
  local record = records.read(token)
  record.diedAt = diedAt
  records.write(token, record)
  redis.call('ZADD', keys.rewound, group.rank(token), token)
  redis.call('ZREM', keys.dead, token)
end

-- One step of bringing back the letters whose entries the group has passed unread. Gives how many.
function rewound.restore()
  local position, count = group.lastDelivered(), 0
  for _, token in ipairs(redis.call('ZRANGE', keys.rewound, '-inf', group.rank(position), 'BYSCORE', 'LIMIT', 0, STEP)) do
    if not stream.isBefore(position, token) then
      redis.call('ZADD', keys.dead, records.read(token).diedAt, token)
      count = count + redis.call('ZREM', keys.rewound, token)
    end
  end
  return count
end

-- `furthest` in the state is the last entry that ever came into the ledger.
function rewound.noteInLedger(token)
  local furthest = redis.call('HGET', keys.state, 'furthest')
  if not furthest or stream.isBefore(furthest, token) then
    redis.call('HSET', keys.state, 'furthest', token)
  end
end

-- Whether no entry after `id` can need a fresh start.
function rewound.isNothingAhead(id)
  local furthest = redis.call('HGET', keys.state, 'furthest')
  return redis.call('EXISTS', keys.due, keys.dead, keys.rewound) == 0
    or (furthest and not stream.isBefore(id, furthest))
end

local function forget(set, id)
  local record = records.read(id)
  redis.call('ZREM', set, id)
  records.delete(id)
  stacks.release(record)
  lanes.leave({ id })
end

-- Takes the ids of entries that were just read, and forgets what an earlier reading has left of them.
-- Gives whether there was any.
function rewound.forgetEarlierRuns(ids)
  local isAny = false
  if #ids == 0 or redis.call('EXISTS', keys.due, keys.dead, keys.rewound) == 0 then
    return false
  end
  for _, set in ipairs({ keys.due, keys.dead, keys.rewound }) do
    for i, score in ipairs(redis.call('ZMSCORE', set, unpack(ids))) do
      if score then
        forget(set, ids[i])
        isAny = true
      end
    end
  end
  return isAny
end

return rewound
