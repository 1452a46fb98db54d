-- Joins values into one: each as its length, a colon and its bytes.

return function(values)
  local parts = {}
  for i, value in ipairs(values) do
    parts[i] = #value .. ':' .. value
  end
  return table.concat(parts)
end
