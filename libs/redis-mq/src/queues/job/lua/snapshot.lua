-- Describes a job as (token, JSON of its state and times, progress or nothing, result or nothing, payload
-- or nothing), and spends the budget on it.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local records = require('engine/ledger/records')
local facts = require('facts')

local function waitingState(token, job)
  local retryAt = tonumber(redis.call('ZSCORE', keys.due, token)) or 0
  if retryAt > 0 then
    return 'retrying', retryAt
  end
  return (job.dueAt or 0) > clock.now and 'scheduled' or 'waiting', job.dueAt
end

return function(token, job, withPayload)
  local state, dueAt, record = job.state, job.dueAt, records.read(token)
  if not state then
    state, dueAt = waitingState(token, job)
  end
  local json = cjson.encode({
    state = state,
    attempts = job.attempts or record.attempts + (state == 'active' and 1 or 0),
    error = record.error,
    key = facts.keyOf(token),
    priority = job.priority,
    occurrence = job.schedule and { schedule = job.schedule, dueAt = job.dueAt },
    dueAt = dueAt,
    startedAt = job.startedAt,
    endedAt = job.endedAt,
    payloadDropped = job.payloadDropped,
  })
  local progress = job.progressSize and redis.call('HGET', keys.progress, token) or false
  local result = state == 'completed' and redis.call('HGET', keys.results, token) or false
  local payload = withPayload and redis.call('HGET', keys.queue, token) or false
  budget.spend({ json, progress or '', result or '', payload or '' })
  return { token, json, progress, result, payload }
end
