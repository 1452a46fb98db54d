#!lua flags=allow-oom
-- Hands a worker up to `count` messages: those that are ready, then new ones. Retries that are due get
-- half of the count, so that neither they nor the others starve. Never blocks.
-- ARGV: count, an argument for the structure
-- Gives paused, ms until the next is due again or -1, how many had been trimmed away, a list of
--   (token, record, message), and what the structure fetched.

local keys = require('keys')
local clock = require('redis/clock')
local caller = require('caller')
local ledger = require('ledger')
local structure = require('$structure')

caller.assertRegistered()
if redis.call('HEXISTS', keys.state, 'paused') == 1 then
  return { 1, -1, 0, {} }
end

local due, wanted = keys.due, tonumber(ARGV[3])
local dueIn, tokens, share = clock.dueIn(due), {}, 0
if dueIn == 0 then
  share = redis.call('ZCOUNT', due, '(0', clock.now)
  if 2 * share > wanted then
    -- The odd one goes to each side in turn, which is all there is to share at a count of 1.
    share = math.floor((wanted + redis.call('HINCRBY', keys.state, 'turn', 1) % 2) / 2)
  end
  tokens = redis.call('ZRANGE', due, '-inf', 0, 'BYSCORE', 'LIMIT', 0, wanted - share)
end
-- Before the ledger changes, since it is the one step that can fail, and a script cannot roll back.
local fresh, freshCount = structure.fetch(wanted - share - #tokens, ARGV[4])
if dueIn ~= 0 then
  return { 0, dueIn, 0, {}, fresh }
end
for _, token in ipairs(redis.call('ZRANGE', due, '(0', clock.now, 'BYSCORE', 'LIMIT', 0, wanted - freshCount - #tokens)) do
  tokens[#tokens + 1] = token
end

local again, trimmed = {}, 0
for _, token in ipairs(tokens) do
  local message = structure.read(token)
  if message then
    redis.call('HSET', keys.held, caller.worker .. ' ' .. token, '')
    again[#again + 1] = { token, redis.call('HGET', keys.records, token) or '{}', message }
  else
    trimmed = trimmed + 1
    ledger.forget(token)
  end
  redis.call('ZREM', due, token)
end
return { 0, clock.dueIn(due), trimmed, again, fresh }
