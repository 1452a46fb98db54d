-- A signal is a stream of one entry. A process can block on it with no right to any channel. The key `bell` is the signal
-- of a queue's workers, and `news` that of its watchers. The field `rung` is there only because an entry needs one.

local LIFETIME = '60000'

local signal, isSent = {}, {}

function signal.isSent(key)
  return isSent[key]
end

-- Those who wait are woken after the script, so once is enough. They also get any further fields and values.
function signal.send(key, lifetime, ...)
  if not isSent[key] then
    isSent[key] = true
    redis.call('XADD', key, 'MAXLEN', '1', '*', 'rung', '1', ...)
    redis.call('PEXPIRE', key, lifetime or LIFETIME)
  end
end

-- The id after which to wait.
function signal.last(key)
  local entry = redis.call('XREVRANGE', key, '+', '-', 'COUNT', '1')[1]
  return entry and entry[1] or '0-0'
end

return signal
