#!lua
-- Gives the function that keeps a reply within what the server sends at once, by putting a mark in the place of each value that
-- does not fit. The budget keeps all but the last message small, so only one that is too large is hit.

-- The library's own values are shorter.
local LEAST = 16384

local left = require('reply-limit') * 7 / 8

local function withhold(value)
  if type(value) == 'table' then
    for i = 1, #value do
      value[i] = withhold(value[i])
    end
  elseif type(value) == 'string' then
    if #value > math.max(left, LEAST) then
      return 'mq1:withheld:3f9a1c7e ' .. #value
    end
    left = left - #value
  end
  return value
end

return withhold
