#!lua flags=allow-oom
-- One exchange with a process that waits on jobs, whose name is in the place of a worker's.
-- ARGV: JSON: `drop`, tokens that it lets go of; `follow`, jobs to watch, each as [id, token or ''];
--   `read`, whether it wants what has changed; and `leave`, whether it watches nothing more.
-- Gives 1 if it was known; a snapshot or nothing for each job to follow, stopping early once the reply is
--   large; a snapshot, or just the token if it is gone, for each that has changed; the ms until it is to
--   ask again or -1; and the last entry of `news`.

local keys = require('keys')
local bell = require('redis/bell')
local budget = require('redis/budget')
local caller = require('engine/ledger/caller')
local facts = require('facts')
local refresh = require('refresh')
local snapshot = require('snapshot')
local timers = require('timers')
local watchers = require('watchers')

local name, asked = caller.worker, cjson.decode(ARGV[3])
local followed, changed = {}, {}

local function exists(token)
  return redis.call('HEXISTS', keys.queue, token) == 1
end

local function follow(id, token)
  token = exists(token) and token or facts.tokenOf(id)
  if not token then
    return false
  end
  local job = facts.read(token)
  if not facts.hasEnded(job) then
    watchers.add(name, token, job)
  end
  return snapshot(token, job, true)
end

local function readChanges()
  local tokens, hasMore = watchers.changed(name)
  for i, token in ipairs(tokens) do
    if i > 1 and budget.isSpent() then
      return true
    end
    local job = facts.read(token)
    changed[i] = exists(token) and snapshot(token, job, false) or { token }
    if not facts.hasEnded(job) then
      watchers.markRead(name, token)
    end
  end
  return hasMore
end

local hasJobs = refresh()
watchers.remove(name, asked.drop)
if asked.leave then
  return { 1, followed, changed, watchers.dismiss(name) and 0 or -1, '' }
end

local wasKnown = watchers.renew(name) and hasJobs
while asked.follow[#followed + 1] and not budget.isSpent() do
  followed[#followed + 1] = follow(unpack(asked.follow[#followed + 1]))
end
local hasMore = not asked.read or readChanges()
return { wasKnown and 1 or 0, followed, changed, hasMore and 0 or timers.dueIn(), bell.last(keys.news) }
