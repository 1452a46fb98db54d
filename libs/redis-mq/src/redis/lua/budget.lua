-- Keeps one script to a few milliseconds, however large the messages. Redis does not tell the size
-- of a message before it is read, so reads go in small steps until the budget is spent.

local replyLimit = require('reply-limit')

local BYTES = replyLimit and math.floor(replyLimit / 8) or 4 * 1024 * 1024
-- The most messages that a jump in size can bring at once.
local STEP = replyLimit and 1 or 12

local left = BYTES
local budget = { BYTES = BYTES }

function budget.isSpent()
  return left <= 0
end

function budget.renew()
  left = replyLimit and left or BYTES
end

-- Takes a value, or a list of fields. Gives its size.
function budget.spend(message)
  local size = 0
  if type(message) == 'table' then
    for i = 1, #message do
      size = size + #message[i]
    end
  else
    size = #message
  end
  left = left - size
  return size
end

-- Calls `read(count)` until it has read `wanted` or runs short. It must spend the budget on what it
-- reads, and give how many messages that was. Gives the total.
function budget.inSteps(wanted, read)
  local total, step = 0, 1
  while total < wanted and left > 0 do
    local before, asked = left, math.min(step, wanted - total)
    local count = read(asked)
    total = total + count
    if count < asked then
      break
    end
    step = math.min(math.ceil(left * count / (before - left + 1)), STEP)
  end
  return total
end

return budget
