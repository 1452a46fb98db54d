#!lua flags=no-writes
-- Uses what the other scripts need of a server. Script flags came with Redis 7.0, so this tests the version too.

-- An ACL that forbids TIME passes here, but a server that lacks it does not.
if redis.acl_check_cmd and not pcall(redis.acl_check_cmd, 'TIME') then
  return redis.error_reply("ERR unknown command 'time'")
end
return cjson.encode({ redis.acl_check_cmd('TIME') and redis.call('TIME') })
