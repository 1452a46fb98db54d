-- How a batch of jobs is written. A head is 'JOB' and the options as JSON.

local keys = require('keys')
local add = require('add')
local history = require('history')

local target = {}

local size = redis.pcall('HLEN', keys.queue)
local refusal = type(size) == 'table' and '!' .. size.err

-- The result for a job with the sender's own id is 1, since an id may hold a line feed.
function target.write(head, values, results)
  local options, n = cjson.decode(head[2]), #results
  local tokens = not (refusal or options.id) and add(options, values)
  for i = 1, #values do
    results[n + i] = refusal or tokens and tokens[i] or add(options, { values[i] })[1] and '1' or ''
  end
end

function target.finish(retention)
  if not refusal then
    history.setRetention(retention)
  end
end

return target
