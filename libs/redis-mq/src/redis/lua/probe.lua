#!lua flags=no-writes
-- Uses what the other scripts need of a server. Script flags came with Redis 7.0, so this tests the version too.

return cjson.encode({ redis.acl_check_cmd('TIME') and redis.call('TIME') })
