-- The segments of a group that differ from those of other queues.

local keys = require('keys')
local budget = require('redis/budget')
local page = require('engine/ledger/page')
local group = require('group')
local stream = require('stream')
local structure = require('structure')

local segments = {}

-- The entries after the id that the group has read up to, or else the handled ones before it.
function segments.beside(cursor, isUnread)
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
  for i, id in ipairs(ids) do
    if isUnread or not (group.pending(id, id, 1)[1] or redis.call('ZSCORE', keys.dead, id)) then
      page.add(id, function()
        return type(fields[i]) == 'table' and fields[i] or { 'mq1:json', fields[i] }
      end, '', id)
    end
  end
  return hasMore and { '', ids[#ids] } or nil
end

-- The head of a lane is held or due, and shows there.
function segments.lanes()
  return page.byName(function(worker, id)
    local isHead = worker ~= '' or redis.call('ZSCORE', keys.due, id)
    return not isHead and redis.call('HEXISTS', keys.lanes, id) == 1
  end, structure.read)
end

return segments
