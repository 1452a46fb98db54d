-- Deletes the keys that every ledger has.

local keys = require('keys')

return function()
  redis.call('UNLINK', keys.state, keys.workers, keys.held, keys.due, keys.dead)
  redis.call('UNLINK', keys.records, keys.bodies, keys.stacks, keys.rate, keys.bell)
end
