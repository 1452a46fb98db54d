-- How a batch is written into a list. A head is LPUSH or RPUSH.

local keys = require('keys')

local target = { sizeCommand = 'LLEN', schedule = keys.schedule }

function target.write(head, values, results)
  local reply = redis.pcall(head[1], keys.queue, unpack(values))
  local result, n = type(reply) == 'table' and '!' .. reply.err or '1', #results
  for i = 1, #values do
    results[n + i] = result
  end
end

return target
