-- Where senders choose ids, an index is a sorted set that finds tokens by id. `buried` is that of the dead.
-- A token is '<serial> <id>', and its entry '<length of id>:<id><serial>'. With no id, both are the serial.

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
  for i, entry in
    ipairs(redis.call('ZRANGE', key, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit or -1))
  do
    tokens[i] = string.sub(entry, #prefix + 1) .. ' ' .. id
  end
  return tokens
end

return index
