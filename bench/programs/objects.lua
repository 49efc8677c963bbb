-- Builds trees of tables, strings and closures while one large tree stays alive.
local function grow(depth, label)
    if depth == 0 then
        return { name = label, size = function() return #label end }
    end
    return { grow(depth - 1, label .. "l"), grow(depth - 1, label .. "r") }
end

local function measure(node)
    return node.size and node.size() or measure(node[1]) + measure(node[2])
end

local kept, total = grow(16, ""), 0
for round = 1, 75 do
    total = total + measure(grow(12, tostring(round)))
end
print(total, measure(kept))
