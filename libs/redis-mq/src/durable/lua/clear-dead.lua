-- Takes messages out of the dead letters, to run again from their first attempt or to be deleted.
--
-- ARGV  group, '', 'redrive' or 'purge', the latest time of death to clear, tokens
-- Gives how many of the tokens were dead.

local cleared = 0
for at = 5, #ARGV do
  local token = ARGV[at]
  local diedAt = redis.call('ZSCORE', dead, token)
  if diedAt and tonumber(diedAt) <= tonumber(ARGV[4]) then
    local lane = readRecord(token).lane
    if ARGV[3] == 'purge' then
      redis.call('HDEL', bodies, token)
      redis.call('HDEL', records, token)
    else
      writeRecord(token, { attempts = 0, redriven = true })
      structure.begin(token)
      if lane then
        structure.enterLane(lane, token)
      else
        makeReady(token)
      end
    end
    redis.call('ZREM', dead, token)
    structure.markDead(token, false)
    cleared = cleared + 1
  end
end
return cleared
