-- Gives one score to some members of a sorted set, each after `prefix` if there is one.

return function(set, score, members, prefix)
  local arguments = {}
  for i = 1, #members do
    arguments[2 * i - 1] = score
    arguments[2 * i] = prefix and prefix .. members[i] or members[i]
  end
  redis.call('ZADD', set, unpack(arguments))
end
