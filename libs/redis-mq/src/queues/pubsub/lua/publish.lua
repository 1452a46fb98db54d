#!lua flags=allow-oom
-- Publishes a batch of messages to one channel, in order.
-- ARGV: PUBLISH or SPUBLISH, channel, messages. A sharded channel is also the one key.
-- Gives the receiver count of each.

local counts = {}
for at = 3, #ARGV do
  local count = redis.pcall(ARGV[1], ARGV[2], ARGV[at])
  -- A refusal is of the channel, so it comes at the first message, and nothing was published.
  if type(count) == 'table' then
    return count
  end
  counts[at - 2] = count
end
return counts
