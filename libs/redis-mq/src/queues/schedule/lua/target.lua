-- How schedules are set. A head is 'SET', the definition as JSON, a time, and the first occurrence from that time on.

local keys = require('keys')
local clock = require('redis/clock')
local schedules = require('schedules')

local size = redis.pcall('HLEN', keys.queue)

local function set(head, payload)
  local definition = cjson.decode(head[2])
  local id, older = definition.id, schedules.read(definition.id)
  if older and older.declared then
    return '!its id is that of a schedule which @OnSchedule declares'
  end
  redis.call('HSET', keys.templates, id, payload)
  -- From a clock that is ahead of Redis's, the first occurrence could be one too late.
  local isOfUse = tonumber(head[3]) <= clock.now and tonumber(head[4]) > clock.now
  schedules.define(id, older, definition, isOfUse and tonumber(head[4]) or nil)
  return '1'
end

return {
  write = function(head, values, results)
    for _, payload in ipairs(values) do
      results[#results + 1] = type(size) == 'table' and '!' .. size.err or set(head, payload)
    end
  end,
}
