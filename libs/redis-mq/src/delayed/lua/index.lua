-- An index is a sorted set that finds tokens by their scheduled id. A token is '<serial> <id>', and
-- its entry is '<length of id>:<id><serial>'. A bare member's token is its serial alone.

local function indexEntry(token)
  local serial, id = string.match(token, '^(%S+) (.*)$')
  return id and #id .. ':' .. id .. serial
end

local function setIndexed(index, token, isIndexed)
  local entry = indexEntry(token)
  if entry and isIndexed then
    redis.call('ZADD', index, 0, entry)
  elseif entry then
    redis.call('ZREM', index, entry)
  end
end

-- Oldest first.
local function tokensOf(index, id, limit)
  local prefix, tokens = #id .. ':' .. id, {}
  for i, entry in ipairs(redis.call('ZRANGE', index, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit or -1)) do
    tokens[i] = string.sub(entry, #prefix + 1) .. ' ' .. id
  end
  return tokens
end

-- Drops the messages of an id that wait to run again. Gives how many, and whether a worker holds one.
local function dropWaiting(id, taken, due, records, bodies)
  local dropped, isHeld = 0, false
  for _, token in ipairs(tokensOf(taken, id)) do
    if redis.call('ZREM', due, token) == 1 then
      redis.call('HDEL', records, token)
      redis.call('HDEL', bodies, token)
      setIndexed(taken, token, false)
      dropped = dropped + 1
    else
      isHeld = true
    end
  end
  return dropped, isHeld
end
