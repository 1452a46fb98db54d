-- A page of the items in a list. An item's rank is how far it is from the end that its handler reads, and each
-- push or pop there changes it. So a position also has the item's digest and the list's length, to find it again.

local keys = require('keys')
local budget = require('redis/budget')
local page = require('engine/ledger/page')

local MOST_SEARCHED = 10000

local function digestOf(item)
  return string.sub(redis.sha1hex(item), 1, 12)
end

return function()
  local isFromLeft = (page.argument ~= '' and page.argument or redis.call('HGET', keys.state, 'order')) == 'left'
  local length = redis.call('LLEN', keys.queue)

  -- Gives a function from a rank in the range to its item.
  local function read(from, to)
    local items = redis.call('LRANGE', keys.queue, isFromLeft and from or -to - 1, isFromLeft and to or -from - 1)
    return function(rank)
      return items[isFromLeft and rank - from + 1 or to - rank + 1]
    end
  end

  -- The rank that the start has now, or -1 if it was popped. Where too much has changed to tell, its old rank.
  local function rankOfStart()
    local rank, digest, oldLength = tonumber(page.score) or 0, string.match(page.member, '^(%x+) (%d+)$')
    if not digest or rank < length and digestOf(read(rank, rank)(rank) or '') == digest then
      return rank
    end
    -- It cannot have moved back by more than the list has grown.
    local beyond, found = math.min(rank + length - oldLength + 1, length), nil
    budget.inSteps(math.min(beyond, MOST_SEARCHED), function(step)
      local itemAt = read(beyond - step, beyond - 1)
      for _ = 1, step do
        beyond = beyond - 1
        budget.spend(itemAt(beyond))
        if digestOf(itemAt(beyond)) == digest then
          found = beyond
          return 0
        end
      end
      return step
    end)
    budget.renew()
    return found or beyond <= 0 and -1 or rank
  end

  local first, beyond = 0, length
  if page.hasStart then
    first, beyond = page.fromStart(first, beyond, rankOfStart(), true)
  end
  return page.byRank(first, beyond, function(from, to)
    local itemAt = read(from, to)
    return function(rank)
      local member = digestOf(itemAt(rank)) .. ' ' .. length
      page.add('', function()
        return itemAt(rank)
      end, tostring(rank), member)
      return tostring(rank), member
    end
  end)
end
