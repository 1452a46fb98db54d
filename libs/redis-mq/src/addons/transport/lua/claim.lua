#!lua flags=allow-oom
-- Lets one run answer a request, if its caller still waits. An earlier run loses that right.
-- ARGV: request id, run, group
-- Gives 'run', 'skip', or 'absent' while the client is either dead or reconnecting.

local clock = require('redis/clock')
local inbox = require('inbox')

local id, run, group = ARGV[1], ARGV[2], ARGV[3]

local call = inbox.readCall(id)
if not call or (call.group or group) ~= group then
  return 'skip'
end
if call.sent then
  -- The caller has part of a reply, which a second run would repeat.
  inbox.interrupt(id)
  return 'skip'
end
if call.deadline and call.deadline <= clock.now then
  return 'skip'
end
if not inbox.isPresent() then
  return 'absent'
end

call.group, call.run = group, run
inbox.writeCall(id, call)
return 'run'
