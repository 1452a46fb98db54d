-- How full Redis is.

local mayCall = require('may-call')

-- Default history gives way from this share of maxmemory on, so that other writers find room too.
local HISTORY_SHARE = 0.8

local memory = { isFull = require('oom') }

-- The bytes left until Redis uses `share` of its maxmemory. Nil if it has no limit, or does not tell.
function memory.roomBelow(share)
  local info = mayCall('INFO') and redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then
    return nil
  end
  local function field(name)
    return tonumber(string.match(info, '\n' .. name .. ':(%d+)')) or 0
  end
  local limit = field('maxmemory')
  if limit == 0 then
    return nil
  end
  -- Redis does not count the buffers of its replicas and of its append-only file against maxmemory.
  return limit * share - (field('used_memory') - field('mem_not_counted_for_evict'))
end

-- The bytes of default history to give up. `isRefused` if Redis has just refused a send.
function memory.shortfall(isRefused)
  if isRefused then
    return math.huge
  end
  local room = memory.roomBelow(HISTORY_SHARE)
  if room then
    return -room
  end
  return memory.isFull and math.huge or 0
end

-- The bytes by which Redis is over its maxmemory.
function memory.excess()
  if not memory.isFull then
    return 0
  end
  return math.max(-(memory.roomBelow(1) or -math.huge), 0)
end

return memory
