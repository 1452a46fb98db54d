#!lua flags=no-writes
-- Reads a page of schedules, by id.
-- ARGV: the least id, the most to give
-- Gives Redis's time; for each, its JSON and any payload; and the id with which to go on, if any.

local keys = require('keys')
local budget = require('redis/budget')
local clock = require('redis/clock')
local schedules = require('schedules')

local limit, rows = tonumber(ARGV[4]), {}
for _, id in ipairs(redis.call('ZRANGE', keys.recurrenceIds, '[' .. ARGV[3], '+', 'BYLEX', 'LIMIT', 0, limit + 1)) do
  if #rows == limit or budget.isSpent() then
    return { clock.now, rows, id }
  end
  local record, payload = schedules.read(id), redis.call('HGET', keys.templates, id) or nil
  budget.spend(payload or '')
  rows[#rows + 1] = record and { schedules.describe(id, record, schedules.fromOf(id, record)), payload }
end
return { clock.now, rows }
