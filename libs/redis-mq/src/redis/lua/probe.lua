#!lua flags=allow-oom
-- Script flags came with Redis 7.0, so this tests the version without INFO.

return 1
