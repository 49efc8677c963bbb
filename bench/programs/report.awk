# Sums up lines of words, as one would a log.
{
    for (i = 1; i <= NF; i++)
        seen[toupper(substr($i, 1, 4))]++
    line = $0
    vowels += gsub(/[aeiou]+/, "<&>", line)
    longest[$1] = length(line) > longest[$1] ? length(line) : longest[$1]
}
END {
    for (i = asorti(seen, sorted); i > 0; i--)
        printf "%-6s %d\n", sorted[i], seen[sorted[i]]
    print vowels, length(longest)
}
