#include "stacks/table_memory.h"

#include "base/os.h"

struct slab {
    size_t used;
    char memory[64 * KIB - sizeof(size_t)];
};

/* The first stack to be unwound may be that of a request which the system has just refused. */
static struct slab first_slab BULKY;
static struct slab *slab = &first_slab;

void *table_memory_alloc(size_t size)
{
    size = round_up(size, sizeof(size_t));
    for (struct slab *current = FIRST(slab);;) {
        size_t end = ATOMIC_ADD(current->used, size);
        if (end <= sizeof current->memory)
            return current->memory + end - size;
        struct slab *fresh = os_map(sizeof *fresh);
        if (!fresh)
            return NULL;
        if (__atomic_compare_exchange_n(&slab, &current, fresh, false, __ATOMIC_RELEASE,
                                        __ATOMIC_ACQUIRE))
            current = fresh;
        else
            os_unmap(fresh, sizeof *fresh);
    }
}
