-- The processes that wait on jobs. `watchers` maps each to '<when last seen> <server>', and the facts of a
-- job name those that watch it. `changed` has '<watcher><token>' for each job that a watcher has yet to read.
-- A job that has ended stays there until its watcher lets go, and is not deleted as history until then.

local keys = require('keys')
local clock = require('redis/clock')
local toMap = require('redis/to-map')
local liveness = require('engine/ledger/liveness')
local facts = require('facts')

-- A watcher that is silent for this long has gone. A live one calls every four seconds.
local LIFETIME, LIFETIME_WHEN_SHORT = 10 * 60 * 1000, 6000
local STEP = 500

local watchers = {}

-- Gives whether this server knew the watcher. If not, it may have lost what the watcher asked for.
function watchers.renew(name)
  local earlier = redis.call('HGET', keys.watchers, name)
  redis.call('HSET', keys.watchers, name, clock.digits(clock.now) .. ' ' .. liveness.server)
  return earlier and string.match(earlier, ' (.*)') == liveness.server
end

function watchers.add(name, token, job)
  job.watchers = job.watchers or {}
  if not job.watchers[name] then
    job.watchers[name] = true
    facts.writeQuietly(token, job)
  end
end

function watchers.changed(name)
  local tokens = redis.call('ZRANGE', keys.changed, '[' .. name, '(' .. name .. '\255', 'BYLEX', 'LIMIT', 0, STEP)
  for i = 1, #tokens do
    tokens[i] = string.sub(tokens[i], #name + 1)
  end
  return tokens, #tokens == STEP
end

function watchers.markRead(name, token)
  redis.call('ZREM', keys.changed, name .. token)
end

function watchers.remove(name, tokens)
  for _, token in ipairs(tokens) do
    watchers.markRead(name, token)
    local job = facts.read(token)
    if job.watchers and job.watchers[name] then
      job.watchers[name] = nil
      job.watchers = next(job.watchers) and job.watchers
      if job.trimmed and not job.watchers then
        facts.deleteAll({ token }, { job })
      else
        facts.writeQuietly(token, job)
      end
    end
  end
end

-- One step of letting go of all that a watcher has left unread. Gives whether more is left.
function watchers.dismiss(name)
  local tokens, hasMore = watchers.changed(name)
  watchers.remove(name, tokens)
  if not hasMore then
    redis.call('HDEL', keys.watchers, name)
  end
  return hasMore
end

-- One step. Gives whether it found any.
function watchers.dismissSilent(isShortOfMemory)
  for name, entry in pairs(toMap(redis.call('HGETALL', keys.watchers))) do
    if clock.now - string.match(entry, '%d+') > (isShortOfMemory and LIFETIME_WHEN_SHORT or LIFETIME) then
      watchers.dismiss(name)
      return true
    end
  end
  return false
end

return watchers
