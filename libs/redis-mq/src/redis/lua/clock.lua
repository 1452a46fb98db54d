-- Redis's time, read once for the whole script.

local clock = {}

local function readMicros()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

---@lazy
clock.micros = readMicros()
---@lazy
clock.now = math.floor(clock.micros / 1000)

-- Lua would write a large number with an exponent.
function clock.digits(number)
  return string.format('%.0f', number)
end

-- Milliseconds until the first member of a sorted set is due, or -1 if it is empty.
function clock.dueIn(set)
  local score = redis.call('ZRANGE', set, '0', '0', 'WITHSCORES')[2]
  return score and math.max(score - clock.now, 0) or -1
end

return clock
