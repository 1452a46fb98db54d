#!lua flags=allow-oom
-- Notes that a process has started with a declared schedule disabled. See declare.lua.
-- ARGV: id

local clock = require('redis/clock')
local schedules = require('schedules')

local record = schedules.read(ARGV[3])
if record and record.declared then
  record.disabledAt = clock.now
  schedules.write(ARGV[3], record)
end
