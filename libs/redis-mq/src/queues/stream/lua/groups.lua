#!lua flags=no-writes
-- Gives the names of a stream's groups.

local stream = require('stream')

local names = {}
for name in pairs(stream.groups()) do
  names[#names + 1] = name
end
table.sort(names)
return names
