#!lua flags=allow-oom
-- A service's only script: takes the next steps of the runs that answer one client. Safe to repeat.
-- ARGV: group, then for each step its verb, request id, run, number and packet
-- Gives for each step 1 if the caller waits for this run, 0 if not, or -1 if the run must be tried later.

local keys = require('keys')
local clock = require('redis/clock')
local inbox = require('inbox')

local YES, NO, LATER = 1, 0, -1

local group, hasReplied, isPresent = ARGV[1], false, nil

local function addReply(id, packet)
  redis.call('XADD', keys.queue, '*', 'request', id, 'packet', packet)
  hasReplied = true
end

local function interrupt(id)
  addReply(id, '')
  inbox.endCall(id)
  return NO
end

-- Lets one run answer a request. An earlier run loses that right.
local function claim(id, call, run, registration)
  if not call then
    -- A request can overtake its registration.
    local latest = tonumber(redis.call('HGET', keys.calls, 'registration'))
    return latest and registration > latest and LATER or NO
  elseif call.sent then
    -- The caller has part of a reply, which a second run would repeat.
    return interrupt(id)
  elseif call.deadline and call.deadline <= clock.now then
    return NO
  end
  isPresent = isPresent or inbox.isPresent(redis.call('HGET', keys.calls, 'presence'))
  if not isPresent then
    -- The client is either dead or reconnecting.
    return LATER
  end
  call.group, call.run = group, run
  inbox.writeCall(id, call)
  return YES
end

-- The verbs 'next' and 'last' store a packet, which has `before` others ahead of it. 'check' stores none.
local function reply(verb, id, call, before, packet)
  local sent = call.sent or 0
  if sent < before then
    -- A failover lost some, and the caller must not get a stream with a gap in it.
    return interrupt(id)
  elseif sent > before or verb == 'check' then
    return YES
  end
  addReply(id, packet)
  if verb == 'last' then
    inbox.endCall(id)
  else
    call.sent = sent + 1
    inbox.writeCall(id, call)
  end
  return YES
end

-- With 'fail', the service gives the request up. With 'leave', a run does, and another can start unless this has replied.
local function take(verb, id, run, number, packet)
  local call = inbox.readCall(id)
  if call and (call.group or group) ~= group then
    return NO
  elseif verb == 'claim' then
    return claim(id, call, run, tonumber(number) or 0)
  elseif call and verb == 'fail' then
    return interrupt(id)
  elseif not call or call.run ~= run then
    return NO
  elseif verb == 'leave' then
    return call.sent and interrupt(id) or NO
  end
  return reply(verb, id, call, tonumber(number), packet)
end

local answers = {}
for i = 2, #ARGV, 5 do
  answers[#answers + 1] = take(unpack(ARGV, i, i + 4))
end
if hasReplied then
  -- Replies expire with `calls`, which only the client renews.
  redis.call('PEXPIRE', keys.queue, redis.call('PTTL', keys.calls))
end
return answers
