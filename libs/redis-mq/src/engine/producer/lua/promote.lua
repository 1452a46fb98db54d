#!lua flags=allow-oom
-- Moves delayed sends that are due into their queue.
-- Gives the milliseconds until the next is due, or -1 if none is left.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local target = require('$target')

local write, finish = target.write, target.finish

for _, id in ipairs(redis.call('ZRANGE', keys.schedule, '-inf', clock.now, 'BYSCORE', 'LIMIT', 0, 500)) do
  local packed = redis.call('HGET', keys.payloads, id)
  if packed then
    local command, at = {}, 1
    while at <= #packed do
      local colon = string.find(packed, ':', at, true)
      local length = tonumber(string.sub(packed, at, colon - 1))
      command[#command + 1] = string.sub(packed, colon + 1, colon + length)
      at = colon + length + 1
    end
    local value, results = table.remove(command), {}
    write(command, { value }, results)
    if string.sub(results[1], 1, 1) == '!' then
      return redis.error_reply(string.sub(results[1], 2))
    end
    budget.spend(packed)
  end
  redis.call('ZREM', keys.schedule, id)
  redis.call('HDEL', keys.payloads, id)
  if budget.isSpent() then
    break
  end
end
if finish then
  finish('')
end
return clock.dueIn(keys.schedule)
