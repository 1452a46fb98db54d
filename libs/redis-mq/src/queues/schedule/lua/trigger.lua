#!lua flags=allow-oom
-- Makes one more occurrence of a schedule, now.
-- ARGV: id
-- Gives the id of its job and 1, that of the job which it would overlap and 0, or nothing if there is no such schedule.

local clock = require('redis/clock')
local facts = require('queues/job/facts')
local occur = require('occur')
local schedules = require('schedules')

local id = ARGV[3]
local record = schedules.read(id)
if not record then
  return nil
end
local token = occur(id, record, clock.now)
return token and { token, 1 } or { facts.tokenOf(facts.idOfSchedule(id)), 0 }
