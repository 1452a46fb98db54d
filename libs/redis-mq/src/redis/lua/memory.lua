-- How full Redis is.

local memory = { isFull = require('oom') }

-- The bytes left until Redis uses `share` of its maxmemory. Nil if it has none, or forbids INFO.
function memory.roomBelow(share)
  local info = redis.acl_check_cmd('INFO') and redis.pcall('INFO', 'memory')
  local used, limit = string.match(type(info) == 'string' and info or '', 'used_memory:(%d+).*\nmaxmemory:([1-9]%d*)')
  return used and limit * share - used
end

return memory
