#!lua flags=allow-oom
-- Takes messages out of the dead letters, to run again from their first attempt or to be deleted.
-- ARGV: 'redrive' or 'purge', the latest time of death to clear, tokens
-- Gives how many it cleared.

local keys = require('keys')
local records = require('records')
local structure = require('$structure')

local isRedrive, cleared = ARGV[3] == 'redrive', 0
for at = 5, #ARGV do
  local token = ARGV[at]
  local diedAt = redis.call('ZSCORE', keys.dead, token)
  if diedAt and tonumber(diedAt) <= tonumber(ARGV[4]) then
    if not structure.clearDead(token, records.read(token), isRedrive) and isRedrive then
      redis.call('ZADD', keys.due, structure.rank(token), token)
    end
    if isRedrive then
      records.write(token, { attempts = 0, redriven = true })
    else
      records.delete(token)
    end
    redis.call('ZREM', keys.dead, token)
    cleared = cleared + 1
  end
end
return cleared
