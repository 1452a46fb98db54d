#!lua flags=allow-oom
-- Tells a caller that a service has given its request up, unless another service is answering.
-- ARGV: request id, group

local inbox = require('inbox')

local id, group = ARGV[1], ARGV[2]

local call = inbox.readCall(id)
if call and (call.group or group) == group then
  inbox.interrupt(id)
end
