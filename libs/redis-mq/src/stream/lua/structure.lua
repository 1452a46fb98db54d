-- A consumer group as the ledger sees it.
--
-- A new entry is held in the group's own pending list, under its worker. One that is to run again
-- stays pending, so that nothing trims it, but under a consumer of ours that never dies.
--
-- KEYS  9 schedule, 10 payloads, 11 history, 12 lanes

local LEDGER_CONSUMER = 'mq:ledger'
local history, lanes = KEYS[11], KEYS[12]
structure.schedule, structure.payloads = KEYS[9], KEYS[10]

-- A group that has been destroyed holds nothing.
local function pending(...)
  local entries = redis.pcall('XPENDING', source, group, ...)
  return entries.err and {} or entries
end

local function isPendingUnder(owner, token)
  return #pending(token, token, 1, owner) == 1
end

function structure.heldBy(owner, limit)
  local tokens = {}
  for i, entry in ipairs(pending('-', '+', limit, owner)) do
    tokens[i] = entry[1]
  end
  return tokens
end

function structure.holds(owner, token)
  return redis.call('HEXISTS', held, owner .. ' ' .. token) == 1 or isPendingUnder(owner, token)
end

-- An entry that was read anew, after a rewind, is no longer a dead letter.
local function revive(tokens)
  if redis.call('EXISTS', dead) == 1 and redis.call('ZREM', dead, unpack(tokens)) > 0 then
    redis.call('HDEL', records, unpack(tokens))
    redis.call('HDEL', bodies, unpack(tokens))
  end
end

function structure.withdraw(owner, token)
  if redis.call('HDEL', held, owner .. ' ' .. token) == 1 then
    return true
  end
  if not isPendingUnder(owner, token) then
    return false
  end
  redis.call('XCLAIM', source, group, LEDGER_CONSUMER, 0, token, 'JUSTID')
  revive({ token })
  return true
end

function structure.acknowledge(tokens)
  revive(tokens)
  return redis.call('XACK', source, group, unpack(tokens))
end

function structure.rank(token)
  local time, sequence = string.match(token, '(%d+)-(%d+)')
  return math.min(time * 1001 + math.min(sequence, 1000) - 2 ^ 53, 0)
end

function structure.read(token)
  local body = redis.call('HGET', bodies, token)
  if body then
    return body
  end
  local entry = redis.call('XRANGE', source, token, token)[1]
  return entry and entry[2]
end

-- Our leases are heartbeats. This is for other programs in the group, which go by idle time.
function structure.renew()
  for _, entry in ipairs(pending('IDLE', 100, '-', '+', 10000, worker)) do
    -- XCLAIM would drop an entry that was trimmed while it runs.
    if #redis.call('XRANGE', source, entry[1], entry[1]) == 1 then
      redis.call('XCLAIM', source, group, worker, 0, entry[1], 'JUSTID')
    end
  end
end

-- DELCONSUMER would discard pending entries for good, so it waits until there are none.
function structure.dismiss(owner)
  if #pending('-', '+', 1, owner) == 0 then
    redis.pcall('XGROUP', 'DELCONSUMER', source, group, owner)
  end
end

local function lastDelivered()
  local info = groupsOf(source)[group]
  if not info then
    error(redis.error_reply('NOGROUP The group no longer exists'))
  end
  return info['last-delivered-id']
end

-- ARGV[4] is 'ack', 'noack', or how many entries to show, unread, to an ordered worker.
-- Gives the entries and the id that the next ones follow: for an ordered worker, that these follow.
function structure.take(wanted)
  local mode = ARGV[4]
  if wanted == 0 then
    return false, 0
  end
  if tonumber(mode) then
    local cursor = lastDelivered()
    return { redis.call('XRANGE', source, '(' .. cursor, '+', 'COUNT', mode), cursor }, 0
  end
  local command = { 'XREADGROUP', 'GROUP', group, worker, 'COUNT', wanted, 'STREAMS', source, '>' }
  if mode == 'noack' then
    table.insert(command, 7, 'NOACK')
  end
  local reply = redis.call(unpack(command))
  if reply then
    local entries = reply[1][2]
    count('handled', mode == 'noack' and #entries or 0)
    return { entries, entries[#entries][1] }, #entries
  end
  return { {}, lastDelivered() }, 0
end
