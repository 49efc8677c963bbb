#include "cache/list_id.h"

_Static_assert((int)LIBC_LIST_END <= (int)SGIPOOL_LIST_COUNT, "a list for GREATEST_LISTED");

uint16_t list_offsets[TABLED_SIZES / 8 + 1];
size_t list_greatest_pooled;

/* The malloc family uses only those of the pool's classes that are multiples of 16. */
void list_ids_start(size_t max_size, bool is_counted)
{
    POKE(list_greatest_pooled, round_up(max_size, CLASS_STEP));
    for (size_t size = 0; size <= TABLED_SIZES; size += 8) {
        size_t id = max_size && size <= list_greatest_pooled
                        ? class_for(round_up(size + !size, MALLOC_ALIGNMENT))
                        : list_for_libc_request(size);
        size_t round = size - HEADER_SIZE;
        id += is_counted && id >= FIRST_LIBC_LIST && round >= 256 && !(round & (round - 1));
        POKE(list_offsets[size / 8], (uint16_t)(id * sizeof(struct sgipool_list)));
    }
}
