#!lua flags=no-writes
-- Reads dead letters, stopping early once the reply is large.
-- ARGV: tokens
-- Gives how many tokens it got through, and (token, time of death, record, body, stack) for each that is dead.

local keys = require('keys')
local budget = require('redis/budget')
local readLetter = require('letter')

local letters, done = {}, 0
while not budget.isSpent() and ARGV[3 + done] do
  local token = ARGV[3 + done]
  local failedAt = redis.call('ZSCORE', keys.dead, token)
  if failedAt then
    letters[#letters + 1] = readLetter(token, failedAt)
  end
  done = done + 1
end
return { done, letters }
