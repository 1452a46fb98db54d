-- Which worker holds which message. In `held`: '<worker> <token>' -> the message, or '' where its structure keeps it.
-- A worker's name has no space, but a token may.

local keys = require('keys')
local setFields = require('redis/set-fields')
local caller = require('caller')

local held = {}

-- The caller holds these from now on. `bodies` is optional.
function held.add(tokens, bodies)
  local fields, prefix = {}, caller.worker .. ' '
  for i = 1, #tokens do
    fields[2 * i - 1] = prefix .. tokens[i]
    fields[2 * i] = bodies and bodies[i] or ''
  end
  setFields(keys.held, fields)
end

-- Gives false if the worker does not hold it.
function held.bodyOf(worker, token)
  return redis.call('HGET', keys.held, worker .. ' ' .. token)
end

function held.has(worker, token)
  return redis.call('HEXISTS', keys.held, worker .. ' ' .. token) == 1
end

-- Gives whether the worker held it.
function held.remove(worker, token)
  return redis.call('HDEL', keys.held, worker .. ' ' .. token) == 1
end

-- Gives those of the tokens that the caller held.
function held.removeEach(tokens)
  local removed = {}
  for i = 1, #tokens do
    if held.remove(caller.worker, tokens[i]) then
      removed[#removed + 1] = tokens[i]
    end
  end
  return removed
end

-- The same with one command. Gives only how many the caller held.
function held.removeAll(tokens)
  local fields, prefix = {}, caller.worker .. ' '
  for i = 1, #tokens do
    fields[i] = prefix .. tokens[i]
  end
  return redis.call('HDEL', keys.held, unpack(fields))
end

-- The tokens that `worker` holds, or else that any does.
function held.tokens(worker)
  local tokens = {}
  for _, field in ipairs(redis.call('HKEYS', keys.held)) do
    local space = string.find(field, ' ', 1, true)
    if not worker or string.sub(field, 1, space - 1) == worker then
      tokens[#tokens + 1] = string.sub(field, space + 1)
    end
  end
  return tokens
end

return held
