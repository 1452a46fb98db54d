#!lua flags=no-writes
-- Finds dead letters by the id that their sender chose.
-- ARGV: the most to give for one id, the ids
-- Gives the tokens for each id, or nothing if the index is not complete.

local keys = require('keys')
local index = require('index')

if redis.call('ZCARD', keys.buried) ~= redis.call('ZCARD', keys.dead) then
  return false
end
local found = {}
for at = 4, #ARGV do
  found[at - 3] = index.tokensOf(keys.buried, ARGV[at], ARGV[3])
end
return found
