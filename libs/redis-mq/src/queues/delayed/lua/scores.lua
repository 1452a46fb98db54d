-- A score is a due time, in epoch milliseconds or, from other programs, in seconds.

local keys = require('keys')
local clock = require('redis/clock')

-- No time in milliseconds is this small (March 1973), and none in seconds this large (year 5138).
local SECONDS_BELOW = 1e11

local seconds, millis = clock.micros / 1000000, clock.micros / 1000
local scores = {
  due = { { '-inf', seconds }, { SECONDS_BELOW, millis } },
  later = { { '(' .. seconds, '(' .. SECONDS_BELOW }, { '(' .. clock.digits(clock.now), '+inf' } },
}

function scores.toMillis(score)
  return tonumber(score) < SECONDS_BELOW and score * 1000 or tonumber(score)
end

-- The first due time in epoch milliseconds, far off if there is none; and the first score of each unit, or ''.
function scores.first()
  local first, heads = 2 ^ 53, {}
  for i, range in ipairs({ { '-inf', '(' .. SECONDS_BELOW }, { SECONDS_BELOW, '+inf' } }) do
    local score = redis.call('ZRANGE', keys.queue, range[1], range[2], 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
    heads[i] = score or ''
    if score then
      first = math.min(first, scores.toMillis(score))
    end
  end
  return first, heads
end

return scores
