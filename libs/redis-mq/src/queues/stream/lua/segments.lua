-- The segments of a group that only its stream keeps in order. Each takes the group's position.

local keys = require('keys')
local budget = require('redis/budget')
local heldTokens = require('engine/ledger/held-tokens')
local page = require('engine/ledger/page')
local group = require('group')
local lanes = require('lanes')
local stream = require('stream')
local structure = require('structure')

-- Of one consumer. Ours hold far fewer.
local MOST_ACTIVE = 10000

-- Walks the entries between two bounds. `selection(first, last)` gives the test of those to show among some.
local function entries(low, high, selection)
  local start = (page.isInclusive and '' or '(') .. page.member
  local function isInside(bound, isLow)
    local id = string.match(bound, '%d+-%d+')
    return page.hasStart and (not id or stream.isBefore(isLow and id or page.member, isLow and page.member or id))
      or page.member == id and not page.isInclusive
  end
  if page.isReverse then
    high = isInside(high, false) and start or high
  else
    low = isInside(low, true) and start or low
  end
  local from, to = page.isReverse and high or low, page.isReverse and low or high
  local ids, fields, _, hasMore = stream.read(from, to, page.limit, page.isReverse)
  local isShown = selection
    and ids[1]
    and selection(ids[page.isReverse and #ids or 1], ids[page.isReverse and 1 or #ids])
  budget.renew()
  for i, id in ipairs(ids) do
    if not isShown or isShown(id) then
      page.add(id, function()
        return type(fields[i]) == 'table' and fields[i] or { 'mq1:json', fields[i] }
      end, '', id)
    end
  end
  return hasMore and { '', ids[#ids] } or nil
end

local function unread(cursor)
  return entries('(' .. cursor, '+')
end

local function handled(cursor)
  return entries('-', cursor, function(first, last)
    local isPending, hasDead = {}, redis.call('EXISTS', keys.dead) == 1
    for _, id in ipairs(group.pendingIds(first, last, MOST_ACTIVE)) do
      isPending[id] = true
    end
    return function(id)
      return not isPending[id] and not (hasDead and redis.call('ZSCORE', keys.dead, id))
    end
  end)
end

-- A bound below the page's start with nothing pending between the two. XPENDING only goes forward, so it bisects.
local function pendingBefore(first, last)
  local low, high = structure.timeOf(first), structure.timeOf(page.member)
  for _ = 1, 48 do
    local middle = math.floor((low + high) / 2)
    if middle <= low then
      break
    end
    local id = string.format('%.0f-0', middle)
    if group.pendingIds(id, page.member, 1)[1] then
      low = middle
    else
      high, last = middle, id
    end
  end
  return last
end

-- What waits behind the heads of lanes. All of it is pending, so a page skips the handled entries before it.
local function behindHeads()
  local _, first, last = unpack(lanes.behind() > 0 and group.pending() or {})
  if first and page.hasStart and page.isReverse then
    last = pendingBefore(first, last)
  elseif first and page.hasStart then
    first = group.pendingIds(page.member, '+', 1)[1]
  end
  local isHeld = first and heldTokens()
  return first
      and entries(first, last, function()
        return function(id)
          return redis.call('HEXISTS', keys.lanes, id) == 1
            and not isHeld[id]
            and not redis.call('ZSCORE', keys.due, id)
        end
      end)
    or nil
end

local function active()
  local isHeld, tokens = heldTokens(), {}
  for _, consumer in ipairs(group.pending()[4] or {}) do
    for _, id in
      ipairs(consumer[1] ~= group.LEDGER_CONSUMER and group.pendingIds('-', '+', MOST_ACTIVE, consumer[1]) or {})
    do
      isHeld[id] = true
    end
  end
  for token in pairs(isHeld) do
    tokens[#tokens + 1] = token
  end
  return page.byToken(tokens, structure.read, stream.isBefore)
end

return { byName = { unread = unread, handled = handled, lanes = behindHeads, active = active } }
