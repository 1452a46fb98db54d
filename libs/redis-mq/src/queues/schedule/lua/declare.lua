-- Keeps the schedule that a ticker's process declares. Takes { id, timing, missed, overlap, from }.
--
-- Redis holds one version of it: that of the process which started last, for as long as any process has that
-- version. Processes with another keep their own `from`, and `through` keeps both from making one occurrence.
-- Gives the record and, if that is of another version, the caller's own `from`.

local keys = require('keys')
local clock = require('redis/clock')
local liveness = require('engine/ledger/liveness')
local schedules = require('schedules')

local function isDeclaredByAnyone(timing)
  for _, json in ipairs(redis.call('HVALS', keys.workers)) do
    local heartbeat = cjson.decode(json)
    if heartbeat.declares == timing and not liveness.looksDead(heartbeat, false) then
      return true
    end
  end
  return false
end

return function(own)
  local record = schedules.read(own.id)
  local isSame = record and record.declared and record.timing == own.timing
  if record and not isSame and own.from and isDeclaredByAnyone(record.timing) then
    return record, own.from
  elseif not isSame or not own.from and (record.missed ~= own.missed or record.overlap ~= own.overlap) then
    own.declared = true
    redis.call('HDEL', keys.templates, own.id)
    record = schedules.define(own.id, record, own, own.from or clock.now + 1)
  end
  return record
end
