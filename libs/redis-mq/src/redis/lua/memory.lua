-- How full Redis is.

-- Default history gives way from this share of maxmemory on, so that other writers find room too.
local HISTORY_SHARE = 0.8

local memory = { isFull = require('oom') }

-- The bytes left until Redis uses `share` of its maxmemory. Nil if it has none, or forbids INFO.
function memory.roomBelow(share)
  local info = redis.acl_check_cmd('INFO') and redis.pcall('INFO', 'memory')
  local used, limit = string.match(type(info) == 'string' and info or '', 'used_memory:(%d+).*\nmaxmemory:([1-9]%d*)')
  return used and limit * share - used
end

-- The bytes of default history to give up. `isRefused` if Redis has just refused a send.
function memory.shortfall(isRefused)
  local room = not isRefused and memory.roomBelow(HISTORY_SHARE)
  return room and -room or (isRefused or memory.isFull) and math.huge or 0
end

return memory
