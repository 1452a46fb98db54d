-- Whether the server has a command and this user may run it. Asking leaves nothing in the ACL log.

return function(...)
  -- Redis throws for a command that was renamed away.
  local isKnown, isAllowed = pcall(redis.acl_check_cmd, ...)
  return isKnown and isAllowed
end
