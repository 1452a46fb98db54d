#!lua flags=allow-oom
-- One step of putting into lanes what workers that were not ordered have left in the ledger.
-- ARGV: the id to go on after, then (id, lane) for each entry that the last step gave
-- Gives the next such entries, as ids and fields, and the id to go on after, or nothing at the end.

local keys = require('keys')
local budget = require('redis/budget')
local group = require('group')
local lanes = require('lanes')
local stream = require('stream')

local function isOutsideLanes(token)
  return redis.call('HEXISTS', keys.lanes, token) == 0 and redis.call('ZSCORE', keys.due, token)
end

for at = 4, #ARGV, 2 do
  local token = ARGV[at]
  local dueAt = isOutsideLanes(token)
  if dueAt then
    redis.call('ZREM', keys.due, token)
    lanes.enter({ token }, { ARGV[at + 1] })
    -- The head of a lane keeps its backoff.
    redis.call('ZADD', keys.due, 'XX', dueAt, token)
  end
end

local ids, fields, last = {}, {}, nil
for _, token in ipairs(group.pendingIds('(' .. ARGV[3], '+', 1000, group.LEDGER_CONSUMER)) do
  if budget.isSpent() then
    break
  end
  local entry = isOutsideLanes(token) and stream.fieldsOf(token)
  if entry then
    budget.spend(entry)
    ids[#ids + 1], fields[#fields + 1] = token, entry
  end
  last = token
end
return { ids, fields, last }
