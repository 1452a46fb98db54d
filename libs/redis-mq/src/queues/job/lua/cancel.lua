#!lua flags=allow-oom
-- Cancels the unfinished jobs of an id. One that is active is marked, and its worker learns of that by its heartbeat.
-- ARGV: id
-- Gives 1 if there was any.

local keys = require('keys')
local facts = require('facts')
local history = require('history')
local lines = require('lines')
local refresh = require('refresh')
local states = require('states')

local id, found = ARGV[3], 0

local function holderOf(token)
  for _, worker in ipairs(redis.call('HKEYS', keys.workers)) do
    if redis.call('HEXISTS', keys.held, worker .. ' ' .. token) == 1 then
      return worker
    end
  end
  return ''
end

local function cancel(token)
  local job = token and token ~= '' and facts.read(token)
  if not job or facts.hasEnded(job) then
    return
  end
  found = 1
  if job.state == 'active' then
    job.cancel = true
    facts.writeQuietly(token, job)
    redis.call('HSET', keys.cancelling, token, holderOf(token))
  else
    states.finishUnheld(token, job, 'cancelled')
  end
end

refresh()
for token in lines.firstBlocked, id do
  lines.leave(token, {}, id)
  cancel(token)
end
cancel(facts.tokenOf(id))
cancel(redis.call('HGET', keys.admitted, id))
-- There may be no worker to do it.
history.trim(0)
return found
