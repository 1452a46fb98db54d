-- HSET of a list of fields and values. Redis keeps a hash of up to 512 short ones as a list, which it searches
-- for each. One long value makes it a table for as long as it exists.

local MANY = 200

return function(key, list)
  if #list > MANY then
    redis.call('HSET', key, '', string.rep(' ', 100), unpack(list))
    redis.call('HDEL', key, '')
  elseif #list > 0 then
    redis.call('HSET', key, unpack(list))
  end
end
