-- A sorted set scored by due time, as the ledger sees it. A member with an entry in `payloads` is
-- the id of a message of ours; any other is its own payload.
--
-- KEYS  9 payloads, 10 bell, 11 taken and 12 buried: indexes of the unfinished and the dead

local payloads, bell, taken, buried = KEYS[9], KEYS[10], KEYS[11], KEYS[12]

function structure.begin(token)
  setIndexed(taken, token, true)
end

function structure.finish(token)
  setIndexed(taken, token, false)
end

-- A bare member's token is in this index as it is, so that its size says whether it is complete.
local function buriedEntry(token)
  return indexEntry(token) or token
end

function structure.markDead(token, isDead)
  if isDead then
    redis.call('ZADD', buried, 0, buriedEntry(token))
  else
    redis.call('ZREM', buried, buriedEntry(token))
  end
end

function structure.isSuperseded(token)
  local id = string.match(token, '^%S+ (.*)$')
  return id ~= nil and redis.call('ZSCORE', source, id) ~= false
end

local release = structure.acknowledge
function structure.acknowledge(tokens)
  for _, token in ipairs(tokens) do
    structure.finish(token)
  end
  return release(tokens)
end

-- No time in milliseconds is this small (March 1973), and none in seconds this large (year 5138).
local SECONDS_BELOW = 1e11

-- In epoch milliseconds; far off if the set is empty.
local function firstDue()
  local inSeconds = redis.call('ZRANGE', source, '-inf', '(' .. SECONDS_BELOW, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
  local inMillis = redis.call('ZRANGE', source, SECONDS_BELOW, '(+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
  return math.min(inSeconds and inSeconds * 1000 or 2 ^ 53, tonumber(inMillis or 2 ^ 53))
end

-- Clears the way for a new message of an id, or puts it off while an older one may be running.
local function mayStart(id)
  for _, token in ipairs(tokensOf(taken, id)) do
    if tonumber(redis.call('ZSCORE', due, token) or 0) <= 0 then
      -- The longer the older one has run, the less often this looks again.
      redis.call('ZADD', source, now + math.min(math.max(math.ceil((now - structure.timeOf(token)) / 4), 5), 500), id)
      return false
    end
    redis.call('ZREM', due, token)
    forget(token)
  end
  return true
end

-- Gives a flat list of (token, body), the ms until the next is due, and the last ring of the bell.
function structure.take(wanted)
  local members = redis.call('ZRANGE', source, '-inf', micros / 1000000, 'BYSCORE', 'LIMIT', 0, wanted)
  for _, member in ipairs(redis.call('ZRANGE', source, SECONDS_BELOW, micros / 1000, 'BYSCORE', 'LIMIT', 0, wanted - #members)) do
    members[#members + 1] = member
  end

  if redis.call('EXISTS', taken) == 1 then
    local all = members
    members = {}
    for _, member in ipairs(all) do
      members[#members + 1] = mayStart(member) and member or nil
    end
  end

  local found = {}
  if #members > 0 then
    -- An id can be scheduled many times, so the token is more than the id.
    local serial, ours, fields = nextSerial(), redis.call('HMGET', payloads, unpack(members)), {}
    for i, member in ipairs(members) do
      local token = serial .. (999 + i) .. (ours[i] and ' ' .. member or '')
      found[2 * i - 1], fields[2 * i - 1] = token, worker .. ' ' .. token
      found[2 * i], fields[2 * i] = ours[i] or member, ours[i] or member
      structure.begin(token)
    end
    redis.call('HSET', held, unpack(fields))
    redis.call('ZREM', source, unpack(members))
    redis.call('HDEL', payloads, unpack(members))
  end
  -- Payloads whose members another program has removed.
  if redis.call('EXISTS', source) == 0 then
    redis.call('UNLINK', payloads)
  end
  local ring = redis.call('XREVRANGE', bell, '+', '-', 'COUNT', 1)[1]
  return { found, math.ceil(math.max(firstDue() - micros / 1000, 0)), ring and ring[1] or '0-0' }, #members
end
