#include "report/places.h"

/* A Shell sort, since qsort may allocate. */
void places_sort(struct places places)
{
    for (size_t gap = places.count; gap > 1;) {
        gap = gap / 3 + 1;
        for (size_t i = gap; i < places.count; i++) {
            struct place moved = places.at[i];
            size_t to = i;
            for (; to >= gap && places.at[to - gap].address > moved.address; to -= gap)
                places.at[to] = places.at[to - gap];
            places.at[to] = moved;
        }
    }
}

static size_t count_below(struct places places, uint64_t address)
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

struct places places_between(struct places places, uint64_t start, uint64_t end)
{
    size_t first = count_below(places, start);
    return (struct places){places.at + first, excess(count_below(places, end), first)};
}
