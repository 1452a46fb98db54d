-- Keeps the schedule that a ticker's process declares. Takes { id, version, timing, missed, overlap, from }.
--
-- Redis holds one version of it: that of the process which started last, for as long as any process has that
-- version. Processes with another keep their own `from`, and `through` keeps both from making one occurrence.
-- Gives the record and, if that is of another version, the caller's own `from`.

local keys = require('keys')
local clock = require('redis/clock')
local liveness = require('engine/ledger/liveness')
local schedules = require('schedules')

local function isDeclaredByAnyone(version)
  for _, json in ipairs(redis.call('HVALS', keys.workers)) do
    local heartbeat = cjson.decode(json)
    if heartbeat.declares == version and not liveness.looksDead(heartbeat, false) then
      return true
    end
  end
  return false
end

return function(own)
  local record = schedules.read(own.id)
  if record and record.version == own.version then
    if own.from and not record.paused then
      -- Redis may have gone back to an earlier state.
      redis.call('ZADD', keys.declared, 'GT', own.from, own.id)
    end
    return record
  elseif record and record.declared and own.from and isDeclaredByAnyone(record.version) then
    return record, own.from
  end
  redis.call('HDEL', keys.templates, own.id)
  return schedules.define(own.id, record, own, own.from or clock.now + 1)
end
