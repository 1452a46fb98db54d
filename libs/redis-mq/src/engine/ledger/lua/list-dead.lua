#!lua flags=allow-oom
-- Reads dead letters, stopping early once the reply is large.
-- ARGV: tokens
-- Gives how many tokens it got through, and (token, time of death, record, body, stack) for each that is dead.

local keys = require('keys')
local budget = require('redis/budget')
local structure = require('$structure')

local letters, done = {}, 0
while not budget.isSpent() and ARGV[3 + done] do
  local token = ARGV[3 + done]
  local failedAt = redis.call('ZSCORE', keys.dead, token)
  if failedAt then
    local record = redis.call('HGET', keys.records, token) or '{}'
    local stack = redis.call('HGET', keys.stacks, cjson.decode(record).trace or '') or ''
    letters[#letters + 1] = { token, failedAt, record, structure.read(token) or '', stack }
    budget.spend(letters[#letters])
  end
  done = done + 1
end
return { done, letters }
