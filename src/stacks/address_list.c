#include "stacks/address_list.h"

/* A Shell sort, since qsort may allocate. */
void address_list_sort(struct address_list places)
{
    for (size_t gap = places.count; gap > 1;) {
        gap = gap / 3 + 1;
        for (size_t i = gap; i < places.count; i++) {
            struct call_address moved = places.at[i];
            size_t to = i;
            for (; to >= gap && places.at[to - gap].address > moved.address; to -= gap)
                places.at[to] = places.at[to - gap];
            places.at[to] = moved;
        }
    }
}

static size_t count_below(struct address_list places, uint64_t address)
{
    size_t low = 0, high = places.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (places.at[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct address_list address_list_between(struct address_list places, uint64_t start, uint64_t end)
{
    size_t first = count_below(places, start);
    return (struct address_list){places.at + first, excess(count_below(places, end), first)};
}
