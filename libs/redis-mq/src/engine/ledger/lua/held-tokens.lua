-- Gives the tokens that `worker` holds, or else that any does. A worker's name has no space, but a token may.

local keys = require('keys')

return function(worker)
  local tokens = {}
  for _, field in ipairs(redis.call('HKEYS', keys.held)) do
    local space = string.find(field, ' ', 1, true)
    if not worker or string.sub(field, 1, space - 1) == worker then
      tokens[#tokens + 1] = string.sub(field, space + 1)
    end
  end
  return tokens
end
