#!lua
-- Stores a batch of outcomes. One for a message that the worker no longer holds changes nothing,
-- which also makes the batch safe to repeat.
-- ARGV: the successes, as acknowledge.lua takes them; how many other outcomes there are; for each its verb, token,
--   delay or attempts, error or progress, stack, body or '?' to copy it from the queue, and cause; and the results
-- Gives the ms until the next message is due again or -1, then for each other outcome 1 if it is
--   stored, 0 if the message was not this worker's, 2 if a newer one has replaced it, or 3 if it is cancelled.

local keys = require('keys')
local clock = require('redis/clock')
local acknowledge = require('acknowledge')
local caller = require('caller')
local outcomes = require('outcomes')

caller.assertRegistered()
local codes, hasOthers = { 0 }, ARGV[4] ~= '0'
-- Progress goes first, since the end of its message may be in the same batch.
if hasOthers then
  outcomes.apply(codes, true)
end
acknowledge(ARGV[3])
if hasOthers then
  outcomes.apply(codes, false)
end
codes[1] = clock.dueIn(keys.due)
return codes
