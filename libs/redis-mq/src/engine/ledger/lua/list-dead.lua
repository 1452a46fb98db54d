#!lua flags=allow-oom
-- Reads dead letters, stopping early once the reply is large.
-- ARGV: tokens
-- Gives how many tokens it got through, and (token, time of death, record, body) for each that is dead.

local keys = require('keys')

local letters, budget, done = {}, 8 * 1024 * 1024, 0
while budget > 0 and ARGV[3 + done] do
  local token = ARGV[3 + done]
  local failedAt = redis.call('ZSCORE', keys.dead, token)
  if failedAt then
    local body = redis.call('HGET', keys.bodies, token) or ''
    letters[#letters + 1] = { token, failedAt, redis.call('HGET', keys.records, token) or '{}', body }
    budget = budget - #body
  end
  done = done + 1
end
return { done, letters }
