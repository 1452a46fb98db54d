-- Opens every script about a queue: one list, one delayed set, or one group of a stream.
--
-- A message is named by its token. Once taken, it is in exactly one place: held by a worker, due,
-- or dead. It gets a record only when something goes wrong, so success costs none.
--
-- KEYS  as below, then the structure's own
-- ARGV  group, worker, then the script's own

local source = KEYS[1] --  the user's stream, list or sorted set
local state = KEYS[2] --   hash: epoch, paused, counters, samples
local workers = KEYS[3] -- hash: worker -> its last heartbeat
local held = KEYS[4] --    hash: 'worker token' -> the body, if it is nowhere else
local due = KEYS[5] --     sorted set: token -> when to run again; 0 or less is ready, in order
local records = KEYS[6] -- hash: token -> attempts, crashes, last error
local bodies = KEYS[7] --  hash: token -> the message as it was stored
local dead = KEYS[8] --    sorted set: token -> when it was given up

local group, worker = ARGV[1], ARGV[2]

local function readRecord(token)
  local json = redis.call('HGET', records, token)
  return json and cjson.decode(json) or { attempts = 0 }
end

local function writeRecord(token, record)
  redis.call('HSET', records, token, cjson.encode(record))
end

local function count(counter, by)
  if by > 0 then
    redis.call('HINCRBY', state, counter, by)
  end
end

local function prefixed(prefix, values)
  local all = {}
  for i = 1, #values do
    all[i] = prefix .. values[i]
  end
  return all
end

-- The fence: whoever takes a worker's messages also strikes it off, so one look covers a batch.
local function isRegistered()
  return redis.call('HEXISTS', workers, worker) == 1
end

local function unregistered()
  return redis.error_reply('UNREGISTERED This worker is no longer known to Redis')
end

-- What a structure must do for the ledger. These suit one whose messages leave it when taken;
-- a stream, whose entries stay, replaces them.
local structure = {
  -- Tokens that the structure itself shows as held by `owner`, up to `limit`.
  heldBy = function(owner, limit)
    return {}
  end,
  -- Takes a token from `owner` and keeps its message. Gives false if `owner` did not hold it.
  withdraw = function(owner, token)
    local field = owner .. ' ' .. token
    local body = redis.call('HGET', held, field)
    if body then
      redis.call('HSETNX', bodies, token, body)
      redis.call('HDEL', held, field)
    end
    return body ~= false
  end,
  holds = function(owner, token)
    return redis.call('HEXISTS', held, owner .. ' ' .. token) == 1
  end,
  -- Ends messages that succeeded at the first try. Gives how many there were.
  acknowledge = function(tokens)
    return redis.call('HDEL', held, unpack(prefixed(worker .. ' ', tokens)))
  end,
  -- A dead letter is unfinished again.
  begin = function(token) end,
  -- A message that went through the ledger is over: handled, expired or dead. Gives its lane.
  finish = function(token) end,
  -- Whether a newer message has taken the place of this one.
  isSuperseded = function(token)
    return false
  end,
  -- A message has become a dead letter, or is one no longer.
  markDead = function(token, isDead) end,
  -- The score that keeps ready messages in their first order. Our own tokens sort by themselves.
  rank = function(token)
    return 0
  end,
  -- When the message was first taken, in epoch milliseconds.
  timeOf = function(token)
    return string.match(token, '%d+') / 1000
  end,
  read = function(token)
    return redis.call('HGET', bodies, token)
  end,
}

local function holdings(owner, limit)
  local tokens, prefix = structure.heldBy(owner, limit), owner .. ' '
  for _, field in ipairs(redis.call('HKEYS', held)) do
    if string.sub(field, 1, #prefix) == prefix then
      tokens[#tokens + 1] = string.sub(field, #prefix + 1)
    end
  end
  return tokens
end

local function makeReady(token)
  redis.call('ZADD', due, structure.rank(token), token)
end

local function forget(token)
  redis.call('HDEL', records, token)
  redis.call('HDEL', bodies, token)
  redis.call('ZREM', dead, token)
  structure.finish(token)
end

-- Lets a message that has left a worker run again: at `time`, or else ahead of new ones.
-- Gives false if it is dropped for a newer one.
local function requeue(token, time)
  if structure.isSuperseded(token) then
    forget(token)
    return false
  end
  redis.call('ZADD', due, time or structure.rank(token), token)
  return true
end

-- Makes a held message ready again, with no attempt spent.
local function handBack(owner, token)
  if not structure.withdraw(owner, token) then
    return false
  end
  local record = readRecord(token)
  if record.trial then
    record.trial = nil
    writeRecord(token, record)
  end
  requeue(token)
  return true
end

-- Makes a dead worker's messages ready again. Nobody knows which had started, so the first two
-- deaths count as attempts; from then on a message gets trials, and only a death in one counts.
local function recover(owner, tokens)
  local known, hasNewcomer = {}, false
  for i, token in ipairs(tokens) do
    known[i] = readRecord(token)
    hasNewcomer = hasNewcomer or not known[i].crashes
  end
  for i, token in ipairs(tokens) do
    local record = known[i]
    record.crashes = (record.crashes or 0) + 1
    if record.trial or record.crashes <= 2 then
      record.attempts = record.attempts + 1
    end
    -- A blame of 2 is guilt. Beside a message never suspected before, a death is only half as telling.
    record.blame = record.trial and (record.blame or 0) + (hasNewcomer and 1 or 2) or record.blame
    record.trial = nil
    structure.withdraw(owner, token)
    writeRecord(token, record)
    requeue(token)
  end
  count('recovered', #tokens)
  return #tokens
end

-- Starts the tokens of one take from a list or sorted set; they rise, and all have one width.
local function nextSerial()
  local serial = digits(math.max(micros, (redis.call('HGET', state, 'serial') or 0) + 1))
  redis.call('HSET', state, 'serial', serial)
  return serial .. '-'
end
