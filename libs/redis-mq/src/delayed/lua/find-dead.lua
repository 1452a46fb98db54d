-- Finds dead letters by their scheduled id.
--
-- ARGV  group, '', the most to give for one id, the ids
-- Gives the tokens for each id, or nothing if the index is not complete.

if redis.call('ZCARD', buried) ~= redis.call('ZCARD', dead) then
  return false
end
local found = {}
for at = 4, #ARGV do
  found[at - 3] = tokensOf(buried, ARGV[at], ARGV[3])
end
return found
