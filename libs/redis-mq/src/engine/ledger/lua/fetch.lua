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
local setFields = require('redis/set-fields')
local caller = require('caller')
local overdraft = require('overdraft')
local records = require('records')
local structure = require('$structure')

caller.assertRegistered()
if ARGV[5] then
  require('acknowledge')(ARGV[5])
end
local isPaused, spent = unpack(redis.call('HMGET', keys.state, 'paused', 'overdraft'))
local due, wanted = keys.due, isPaused and 0 or overdraft.limit(tonumber(ARGV[3]), spent)
if wanted == 0 then
  return { isPaused and 'paused' or 'full', -1, 0, {} }
elseif structure.limit then
  local retryIn, own
  wanted, retryIn, own = structure.limit(wanted, ARGV[4])
  if wanted == 0 then
    return { '', retryIn, 0, {}, own }
  end
end

local again, trimmed = {}, 0

-- Gives how many it fetched.
local function fetchDue(min, max, count)
  local tokens = count > 0 and redis.call('ZRANGE', due, min, max, 'BYSCORE', 'LIMIT', '0', count) or {}
  if #tokens == 0 then
    return 0
  end
  local known, fetched, held = redis.call('HMGET', keys.records, unpack(tokens)), 0, {}
  while fetched < #tokens and not budget.isSpent() do
    fetched = fetched + 1
    local token, record = tokens[fetched], known[fetched]
    local message = structure.reclaim(token, record and cjson.decode(record))
    if message and message ~= true then
      budget.spend(message)
      local n = #again
      again[n + 1], again[n + 2], again[n + 3] = token, record, message
      held[#held + 1], held[#held + 2] = caller.worker .. ' ' .. token, ''
    elseif not message then
      trimmed = trimmed + (message == nil and 1 or 0)
      records.delete(token)
    end
  end
  setFields(keys.held, held)
  return fetched > 0 and redis.call('ZREM', due, unpack(tokens, 1, fetched)) or 0
end

-- A script cannot roll back, so what can fail does so before the ledger changes.
structure.assertReadable()
local dueIn, share, ready = clock.dueIn(due), 0, 0
if dueIn == 0 then
  share = redis.call('ZCOUNT', due, '(0', clock.now)
  if 2 * share > wanted then
    -- The odd one goes to each side in turn, which is all there is to share at a count of 1.
    share = math.floor((wanted + redis.call('HINCRBY', keys.state, 'turn', 1) % 2) / 2)
  end
  ready = fetchDue('-inf', 0, wanted - share)
end
local fresh, freshCount = structure.fetch(wanted - share - ready, ARGV[4])
local hasMore = budget.isSpent() or ready + freshCount + share >= wanted
if dueIn == 0 then
  -- Or large new messages could use up every budget.
  budget.renew()
  fetchDue('(0', clock.now, wanted - ready - freshCount)
  dueIn = clock.dueIn(due)
end
if structure.fetched then
  structure.fetched(#again / 3 + freshCount)
end
return { hasMore and 'more' or '', dueIn, trimmed, again, fresh }
