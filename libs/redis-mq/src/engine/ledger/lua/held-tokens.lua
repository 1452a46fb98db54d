-- Gives the set of the tokens that any worker holds. A worker's name has no space, but a token may.

local keys = require('keys')

return function()
  local isHeld = {}
  for _, field in ipairs(redis.call('HKEYS', keys.held)) do
    isHeld[string.match(field, ' (.*)')] = true
  end
  return isHeld
end
