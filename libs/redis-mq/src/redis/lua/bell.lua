-- A bell is a stream of one entry. A process can block on it with no right to any channel.

local LIFETIME = '60000'

local bell, isRung = {}, {}

function bell.isRung(key)
  return isRung[key]
end

-- Those who wait are woken after the script, so once is enough. They also get any further fields and values.
function bell.ring(key, lifetime, ...)
  if not isRung[key] then
    isRung[key] = true
    redis.call('XADD', key, 'MAXLEN', '1', '*', 'rung', '1', ...)
    redis.call('PEXPIRE', key, lifetime or LIFETIME)
  end
end

-- The id after which to wait.
function bell.last(key)
  local entry = redis.call('XREVRANGE', key, '+', '-', 'COUNT', '1')[1]
  return entry and entry[1] or '0-0'
end

return bell
