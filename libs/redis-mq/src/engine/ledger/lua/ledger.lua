-- Follows the messages of one queue from their first fetch to their end.
--
-- A message is named by its token, and is in exactly one place: held by a worker, due, or dead.
-- It gets a record only when something goes wrong, so success costs none. docs/format.md lists the keys.

local keys = require('keys')
local records = require('records')
local structure = require('$structure')

local ledger = {}

function ledger.holdings(owner, limit)
  local tokens, prefix = structure.heldBy(owner, limit), owner .. ' '
  for _, field in ipairs(redis.call('HKEYS', keys.held)) do
    if string.sub(field, 1, #prefix) == prefix then
      tokens[#tokens + 1] = string.sub(field, #prefix + 1)
    end
  end
  return tokens
end

function ledger.forget(token)
  records.delete(token)
  redis.call('ZREM', keys.dead, token)
  structure.finish(token)
end

-- Lets a message that has left a worker run again: at `time`, or else ahead of new ones.
-- Gives false if it is dropped for a newer one.
function ledger.requeue(token, time)
  if structure.isSuperseded(token) then
    ledger.forget(token)
    return false
  end
  redis.call('ZADD', keys.due, time or structure.rank(token), token)
  return true
end

-- Makes a held message ready again, with no attempt spent.
function ledger.release(owner, token)
  if not structure.withdraw(owner, token) then
    return false
  end
  local record = records.read(token)
  if record.trial then
    record.trial = nil
    records.write(token, record)
  end
  ledger.requeue(token)
  return true
end

-- Makes a dead worker's messages ready again. Nobody knows which had started, so the first two
-- crashes count as attempts. From then on a message runs isolated, and only a crash then counts.
function ledger.recover(owner, tokens)
  local known, hasNewcomer = {}, false
  for i, token in ipairs(tokens) do
    known[i] = records.read(token)
    hasNewcomer = hasNewcomer or not known[i].crashes
  end
  for i, token in ipairs(tokens) do
    local record = known[i]
    record.crashes = (record.crashes or 0) + 1
    if record.trial or record.crashes <= 2 then
      record.attempts = record.attempts + 1
    end
    -- A `blame` of 2 shows a poison message. A crash beside one never suspected before counts half.
    record.blame = record.trial and (record.blame or 0) + (hasNewcomer and 1 or 2) or record.blame
    record.trial = nil
    structure.withdraw(owner, token)
    records.write(token, record)
    ledger.requeue(token)
  end
  records.count('recovered', #tokens)
  return #tokens
end

return ledger
