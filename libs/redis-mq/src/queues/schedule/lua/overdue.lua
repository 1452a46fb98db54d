#!lua flags=no-writes
-- Gives Redis's time, how many schedules there are, and as JSON the first few that may be due.

local keys = require('keys')
local clock = require('redis/clock')
local schedules = require('schedules')

local due = {}
for _, set in ipairs({ keys.declared, keys.upcoming }) do
  for _, id in ipairs(redis.call('ZRANGE', set, '-inf', clock.now, 'BYSCORE', 'LIMIT', 0, 20)) do
    local record = schedules.read(id)
    due[#due + 1] = record and schedules.describe(id, record, schedules.fromOf(id, record))
  end
end
return { clock.now, redis.call('HLEN', keys.recurrences), due }
