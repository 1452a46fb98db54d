-- Reads a dead letter as (token, time of death, record, body, stack), and spends the budget on it.

local keys = require('keys')
local budget = require('redis/budget')
local structure = require('$structure')

return function(token, diedAt)
  local record = redis.call('HGET', keys.records, token) or '{}'
  local stack = redis.call('HGET', keys.stacks, cjson.decode(record).trace or '') or ''
  local body = structure.read(token)
  local letter = { token, diedAt, record, type(body) == 'string' and body or '', stack }
  budget.spend(letter)
  return letter
end
