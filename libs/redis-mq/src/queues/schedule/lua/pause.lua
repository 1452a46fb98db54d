#!lua flags=allow-oom
-- Pauses or resumes a schedule. Occurrences during a pause are neither made nor counted.
-- ARGV: id, 1 to pause or 0 to resume
-- Gives 1 if there is such a schedule.

local clock = require('redis/clock')
local schedules = require('schedules')

local id, isPause = ARGV[3], ARGV[4] == '1'
local record = schedules.read(id)
if not record then
  return 0
elseif isPause then
  schedules.pause(id, record)
elseif record.paused then
  record.paused, record.through = nil, math.max(record.through or 0, clock.now)
  schedules.plan(id, record, clock.now + 1)
  schedules.write(id, record)
end
return 1
