-- The segments of a group that differ from those of other queues. Each takes the id that the group has read up to.

local keys = require('keys')
local budget = require('redis/budget')
local page = require('engine/ledger/page')
local group = require('group')
local stream = require('stream')
local structure = require('structure')

-- Reads a page of the entries on one side of the cursor. Gives their ids and fields, and the position if there are more.
local function readSide(cursor, isUnread)
  local from, to = cursor, '-'
  if isUnread then
    from, to = '(' .. cursor, '+'
  end
  local isTowardsCursor = isUnread == page.isReverse
  if isTowardsCursor then
    from, to = to, from
  end
  -- The cursor may have passed the start since the page before.
  if page.hasStart and (isTowardsCursor or stream.isBefore(cursor, page.member) == isUnread) then
    from = (page.isInclusive and '' or '(') .. page.member
  end
  local ids, fields, _, hasMore = stream.read(from, to, page.limit, page.isReverse)
  budget.renew()
  return ids, fields, hasMore and { '', ids[#ids] } or nil
end

local function addEntry(id, fields)
  page.add(id, function()
    return type(fields) == 'table' and fields or { 'mq1:json', fields }
  end, '', id)
end

local function unread(cursor)
  local ids, fields, reached = readSide(cursor, true)
  for i, id in ipairs(ids) do
    addEntry(id, fields[i])
  end
  return reached
end

local function handled(cursor)
  local ids, fields, reached = readSide(cursor, false)
  for i, id in ipairs(ids) do
    if not group.pending(id, id, 1)[1] and not redis.call('ZSCORE', keys.dead, id) then
      addEntry(id, fields[i])
    end
  end
  return reached
end

-- The head of a lane is held or due, and shows there.
local function behindHeads()
  return page.byName(function(worker, id)
    local isHead = worker ~= '' or redis.call('ZSCORE', keys.due, id)
    return not isHead and redis.call('HEXISTS', keys.lanes, id) == 1
  end, structure.read)
end

return { own = { unread = unread, handled = handled, lanes = behindHeads } }
