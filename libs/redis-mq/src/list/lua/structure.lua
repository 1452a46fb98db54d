-- A list as the ledger sees it. An item leaves the list and enters `held` in one script, under a
-- token of its own, so it is never nowhere and equal items stay distinct.
--
-- KEYS  9 schedule, 10 payloads

structure.schedule, structure.payloads = KEYS[9], KEYS[10]

-- ARGV[4] is RPOP or LPOP. Gives the start of the tokens, which count on from 1000, and the items.
function structure.take(wanted)
  local items = wanted > 0 and redis.call(ARGV[4], source, wanted)
  if not items then
    return { '', {} }, 0
  end
  local serial = nextSerial()
  local prefix, fields = worker .. ' ' .. serial, {}
  for i = 1, #items do
    fields[2 * i - 1] = prefix .. (999 + i)
    fields[2 * i] = items[i]
  end
  redis.call('HSET', held, unpack(fields))
  return { serial, items }, #items
end
