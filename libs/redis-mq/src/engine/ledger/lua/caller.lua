-- Every script on a ledger is called with the ledger's scope and a worker's name, either of which
-- may be '', and then its own arguments.

local keys = require('keys')

local caller = { scope = ARGV[1], worker = ARGV[2] }

-- The fence: whoever takes over a worker's messages also deregisters it, so one lookup covers a batch.
function caller.assertRegistered()
  if redis.call('HEXISTS', keys.workers, caller.worker) == 0 then
    error(redis.error_reply('UNREGISTERED This worker is no longer known to Redis'))
  end
end

return caller
