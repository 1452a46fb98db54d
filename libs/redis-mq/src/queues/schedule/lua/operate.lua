#!lua flags=allow-oom
-- Acts on one schedule.
-- ARGV: id; 'pause', 'resume', 'disable' or 'trigger'
-- Gives nothing if there is no such schedule, and else 1. A trigger gives the id of its job and 1, or that of the job
--   which it would overlap and 0.

local clock = require('redis/clock')
local facts = require('queues/job/facts')
local occur = require('occur')
local schedules = require('schedules')

local id, action = ARGV[3], ARGV[4]
local record = schedules.read(id)
if not record then
  return nil
elseif action == 'trigger' then
  local token = occur(id, record, clock.now)
  return token and { token, 1 } or { facts.tokenOf(facts.idOfSchedule(id)), 0 }
elseif action == 'pause' then
  schedules.pause(id, record)
elseif action == 'resume' and record.paused then
  -- Occurrences during a pause are neither made nor counted.
  record.paused, record.through = nil, math.max(record.through or 0, clock.now)
  schedules.plan(id, record, clock.now + 1)
  schedules.write(id, record)
elseif action == 'disable' and record.declared then
  -- A process has started with the schedule disabled. See declare.lua.
  record.disabledAt = clock.now
  schedules.write(id, record)
end
return 1
