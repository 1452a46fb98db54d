-- An index is a sorted set that finds tokens by their scheduled id: `taken` for the unfinished, and
-- `buried` for the dead. A token is '<serial> <id>', and its entry '<length of id>:<id><serial>'.
-- A bare member's token is its serial alone, and so is its entry.

local keys = require('keys')
local records = require('engine/ledger/records')

local index = {}

local function entryOf(token)
  local serial, id = string.match(token, '^(%S+) (.*)$')
  return id and #id .. ':' .. id .. serial or token
end

function index.add(key, tokens)
  local arguments = {}
  for i, token in ipairs(tokens) do
    arguments[2 * i - 1], arguments[2 * i] = '0', entryOf(token)
  end
  return #tokens > 0 and redis.call('ZADD', key, unpack(arguments))
end

function index.remove(key, tokens)
  local entries = {}
  for i, token in ipairs(tokens) do
    entries[i] = entryOf(token)
  end
  redis.call('ZREM', key, unpack(entries))
end

-- Oldest first.
function index.tokensOf(key, id, limit)
  local prefix, tokens = #id .. ':' .. id, {}
  for i, entry in ipairs(redis.call('ZRANGE', key, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit or -1)) do
    tokens[i] = string.sub(entry, #prefix + 1) .. ' ' .. id
  end
  return tokens
end

-- Drops the messages of an id that wait to run again. A redriven one was asked for, so only a cancel drops it.
-- Gives how many, and whether any is left.
function index.dropWaiting(id, isCancel)
  local dropped, isAnyLeft = 0, false
  for _, token in ipairs(index.tokensOf(keys.taken, id)) do
    if (isCancel or not records.read(token).redriven) and redis.call('ZREM', keys.due, token) == 1 then
      records.delete(token)
      index.remove(keys.taken, { token })
      dropped = dropped + 1
    else
      isAnyLeft = true
    end
  end
  return dropped, isAnyLeft
end

return index
