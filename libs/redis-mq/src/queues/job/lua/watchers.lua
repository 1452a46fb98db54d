-- The processes that wait on jobs. `watchers` maps each to '<when last seen> <server>', and the facts of a
-- job name those that watch it. `changed` has '<watcher><token>' for each job that a watcher has yet to read.
-- A job that has ended stays there until its watcher lets go, and is not deleted as history until then.

local keys = require('keys')
local clock = require('redis/clock')
local toMap = require('redis/to-map')
local liveness = require('engine/ledger/liveness')
local facts = require('facts')

-- While memory is short, a watcher that is silent for this long has gone.
local LIFETIME_WHEN_SHORT = 6000
local STEP = 500

local watchers = {}

-- Gives whether this server knew the watcher. If not, it may have lost what the watcher asked for.
function watchers.renew(name)
  local earlier = redis.call('HGET', keys.watchers, name)
  redis.call('HSET', keys.watchers, name, clock.digits(clock.now) .. ' ' .. liveness.server)
  return earlier and string.match(earlier, ' (.*)') == liveness.server
end

-- A job that has ended counts as changed, and so does one that is wanted as it is now. That one is read with its payload.
function watchers.add(name, tokens, wantsNow)
  if #tokens == 0 then
    return
  end
  local jobs = facts.readAll(tokens)
  for i, job in ipairs(jobs) do
    job.watchers = job.watchers or {}
    job.watchers[name] = wantsNow and 'payload' or job.watchers[name] or 'end'
    if wantsNow or facts.hasEnded(job) then
      redis.call('ZADD', keys.changed, '0', name .. tokens[i])
    end
  end
  facts.writeAll(tokens, jobs, true)
end

-- Some of the tokens that follow `after`, and whether there may be more.
function watchers.changed(name, after)
  local tokens =
    redis.call('ZRANGE', keys.changed, '(' .. name .. after, '(' .. name .. '\255', 'BYLEX', 'LIMIT', 0, STEP)
  for i = 1, #tokens do
    tokens[i] = string.sub(tokens[i], #name + 1)
  end
  return tokens, #tokens == STEP
end

-- Gives whether the watcher has asked for the payload.
function watchers.markRead(name, token, job)
  if not facts.hasEnded(job) then
    redis.call('ZREM', keys.changed, name .. token)
  end
  local wantsPayload = job.watchers and job.watchers[name] == 'payload'
  if wantsPayload then
    job.watchers[name] = true
    facts.writeQuietly(token, job)
  end
  return wantsPayload
end

function watchers.remove(name, tokens)
  if #tokens == 0 then
    return
  end
  local members, wasWatched, kept, keptJobs = {}, {}, {}, {}
  for i, job in ipairs(facts.readAll(tokens)) do
    members[i] = name .. tokens[i]
    if job.watchers and job.watchers[name] then
      job.watchers[name], wasWatched[job] = nil, true
      job.watchers = next(job.watchers) and job.watchers
    end
    if wasWatched[job] and job.trimmed and not job.watchers then
      facts.deleteAll({ tokens[i] }, { job })
    elseif wasWatched[job] then
      kept[#kept + 1], keptJobs[#kept + 1] = tokens[i], job
    end
  end
  redis.call('ZREM', keys.changed, unpack(members))
  redis.call('HDEL', keys.heirs, unpack(members))
  if #kept > 0 then
    facts.writeAll(kept, keptJobs, true)
  end
end

-- One step of letting go of all that a watcher has left unread. Gives whether more is left.
function watchers.dismiss(name)
  local tokens, hasMore = watchers.changed(name, '')
  watchers.remove(name, tokens)
  if not hasMore then
    redis.call('HDEL', keys.watchers, name)
  end
  return hasMore
end

-- One step. Gives whether it found any.
function watchers.dismissSilent(isShortOfMemory)
  for name, entry in pairs(toMap(redis.call('HGETALL', keys.watchers))) do
    if clock.now - string.match(entry, '%d+') > (isShortOfMemory and LIFETIME_WHEN_SHORT or facts.WATCHER_LIFETIME) then
      watchers.dismiss(name)
      return true
    end
  end
  return false
end

return watchers
