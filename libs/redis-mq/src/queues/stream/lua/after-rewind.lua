#!lua flags=allow-oom
-- One step of making the ledger agree with a group's new position.
-- ARGV: 'due', 'dead' or 'rewound', and a scan cursor
-- Gives the next cursor, which is 0 at the end.

local keys = require('keys')
local budget = require('redis/budget')
local ledger = require('engine/ledger/ledger')
local group = require('group')
local rewound = require('rewound')
local stream = require('stream')

if ARGV[3] == 'rewound' then
  return rewound.restore()
end

local isDead = ARGV[3] == 'dead'
local cursor, page = unpack(redis.call('ZSCAN', isDead and keys.dead or keys.due, ARGV[4], 'COUNT', 100))
for i = 1, #page, 2 do
  local token = page[i]
  -- What the budget leaves out is put right when its entry is read.
  local fields = stream.isBefore(group.lastDelivered(), token) and not budget.isSpent() and stream.fieldsOf(token)
  if fields then
    budget.spend(fields)
    if isDead then
      rewound.setAside(token, page[i + 1])
    elseif redis.call('HEXISTS', keys.lanes, token) == 1 then
      -- The next fetch drops it, and then the rest of its lane.
      redis.call('ZADD', keys.due, group.rank(token), token)
    else
      redis.call('ZREM', keys.due, token)
      ledger.forget(token)
    end
  end
end
return cursor
