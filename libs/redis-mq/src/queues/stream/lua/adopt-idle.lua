#!lua flags=allow-oom
-- Looks after consumers that have no heartbeat: those of other programs, and workers that were
-- deregistered. Their entries are taken over once idle for a lease, and then they are removed.
-- It also restores dead letters that a rewind set aside and whose entries were never read again.
-- ARGV: lease
-- Gives how many entries are ready again.

local keys = require('keys')
local toMap = require('redis/to-map')
local crowd = require('engine/ledger/crowd')
local ledger = require('engine/ledger/ledger')
local records = require('engine/ledger/records')
local group = require('group')
local rewound = require('rewound')
local structure = require('structure')

local STEP = 2500
local MOST_PAGES = 40

if crowd.exists() and not crowd.claim('adoptedAt', 500) then
  return 0
end

local lease, adopted = tonumber(ARGV[3]), 0
-- Fails if the group is gone.
rewound.restore()

-- XNACK leaves entries pending under no consumer.
local unowned, _, _, owners = unpack(group.pending())
for _, owner in ipairs(owners or {}) do
  unowned = unowned - owner[2]
end
local from = '-'
for _ = 1, MOST_PAGES do
  if adopted >= math.min(unowned, STEP) then
    break
  end
  for _, entry in ipairs(group.pending(from, '+', STEP)) do
    from = '(' .. entry[1]
    if (entry[2] or '') == '' and ledger.release('', entry[1], 'interrupted') then
      adopted = adopted + 1
    end
  end
end

for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', keys.queue, group.name)) do
  local consumer = toMap(flat)
  local name = consumer.name
  if name == group.LEDGER_CONSUMER then
    -- Not while a retry waits, whose entry another program may have claimed.
    if redis.call('EXISTS', keys.due) == 0 then
      structure.dismiss(name)
    end
  elseif redis.call('HEXISTS', keys.workers, name) == 0 then
    for _, token in ipairs(adopted < STEP and group.pendingIds('IDLE', lease, '-', '+', STEP - adopted, name) or {}) do
      ledger.release(name, token, 'crashed')
      adopted = adopted + 1
    end
    if consumer.idle > lease then
      structure.dismiss(name)
    end
  end
end
records.count('recovered', adopted)
return adopted
