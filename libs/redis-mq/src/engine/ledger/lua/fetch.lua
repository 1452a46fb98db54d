#!lua
-- Hands a worker up to `count` messages, or a budget's worth: those that are ready, then new ones.
-- Retries that are due get half of the count, so that neither they nor the others starve. Never blocks.
-- ARGV: count, an argument for the structure, and any successes to store first, with their results
-- Gives 'paused', 'full', 'more' if it stopped at a limit, or ''; the ms until the next is due again or
--   -1; how many had been trimmed away; a flat list of (token, record or nothing, message); and what the
--   structure fetched.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local acknowledge = require('acknowledge')
local caller = require('caller')
local due = require('due')
local overdraft = require('overdraft')
local structure = require('$structure')

caller.assertRegistered()
if ARGV[5] then
  acknowledge(ARGV[5])
end
local isPaused, spent = unpack(redis.call('HMGET', keys.state, 'paused', 'overdraft'))
if isPaused then
  return { 'paused', -1, 0, {} }
end
local wanted = overdraft.limit(tonumber(ARGV[3]), spent)
if wanted == 0 then
  return { 'full', -1, 0, {} }
elseif ARGV[4] ~= '' and structure.limit then
  local retryIn, own
  wanted, retryIn, own = structure.limit(wanted, ARGV[4])
  if wanted == 0 then
    return { '', retryIn, 0, {}, own }
  end
end

-- A script cannot roll back, so what can fail does so before the ledger changes.
structure.assertReadable()
local dueIn, share, ready = clock.dueIn(keys.due), 0, 0
if dueIn == 0 then
  share = due.shareOfRetries(wanted)
  ready = due.take('-inf', 0, wanted - share)
end
local fresh, freshCount = structure.fetch(wanted - share - ready, ARGV[4])
local hasMore = budget.isSpent() or ready + freshCount + share >= wanted
if dueIn == 0 then
  -- Reset the byte budget, so that large new messages cannot starve retries.
  budget.renew()
  due.take('(0', clock.now, wanted - ready - freshCount)
  dueIn = clock.dueIn(keys.due)
end
if ARGV[4] ~= '' and structure.fetched then
  structure.fetched(#due.taken / 3 + freshCount)
end
return { hasMore and 'more' or '', dueIn, due.trimmed, due.taken, fresh }
