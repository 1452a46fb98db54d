#!lua flags=allow-oom
-- Stores a run's next replies, once. With none, it only asks whether the caller still waits.
-- ARGV: request id, run, how many replies came before these, 1 if these are the last, the packets
-- Gives 1 if the caller was waiting for this run, else 0.

local inbox = require('inbox')

local id, run, before, isLast = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
local packets = { unpack(ARGV, 5) }

local call = inbox.readCall(id)
if not call or call.run ~= run then
  return 0
end
local sent = call.sent or 0
if sent < before then
  -- A failover lost some, and the caller must not get a stream with a gap in it.
  inbox.interrupt(id)
  return 0
end
if #packets > 0 and sent == before then
  inbox.addReplies(id, packets)
  call.sent = before + #packets
  if isLast then
    inbox.endCall(id)
  else
    inbox.writeCall(id, call)
  end
end
return 1
