-- Hands a worker up to `count` messages: those that are ready, then new ones. Retries that are due get
-- half of the count, so that neither they nor the others starve. Never blocks.
--
-- ARGV  group, worker, count, then the structure's own
-- Gives paused, ms until the next is due again or -1, how many had been trimmed away,
--       a list of (token, attempts, crashes, guilty, redriven, message), and what the structure took.

if not isRegistered() then
  return unregistered()
end
if redis.call('HEXISTS', state, 'paused') == 1 then
  return { 1, -1, 0, {} }
end

local wanted = tonumber(ARGV[3])
local nextIn, tokens, share = dueIn(due), {}, 0
if nextIn == 0 then
  share = redis.call('ZCOUNT', due, '(0', now)
  if 2 * share > wanted then
    -- The odd one goes to each side in turn, which is all there is to share at a count of 1.
    share = math.floor((wanted + redis.call('HINCRBY', state, 'turn', 1) % 2) / 2)
  end
  tokens = redis.call('ZRANGE', due, '-inf', 0, 'BYSCORE', 'LIMIT', 0, wanted - share)
end
-- Before the ledger changes, since it is the one step that can fail, and a script cannot roll back.
local fresh, freshCount = structure.take(wanted - share - #tokens)
if nextIn == 0 then
  for _, token in ipairs(redis.call('ZRANGE', due, '(0', now, 'BYSCORE', 'LIMIT', 0, wanted - freshCount - #tokens)) do
    tokens[#tokens + 1] = token
  end
end

local again, trimmed = {}, 0
for _, token in ipairs(tokens) do
  local message = structure.read(token)
  if message then
    local record = readRecord(token)
    redis.call('HSET', held, worker .. ' ' .. token, '')
    local guilty, redriven = (record.blame or 0) >= 2 and 1 or 0, record.redriven and 1 or 0
    again[#again + 1] = { token, record.attempts, record.crashes or 0, guilty, redriven, message }
  else
    trimmed = trimmed + 1
    forget(token)
  end
end
if #tokens > 0 then
  redis.call('ZREM', due, unpack(tokens))
end
return { 0, nextIn == 0 and dueIn(due) or nextIn, trimmed, again, fresh }
