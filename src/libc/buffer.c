#include "libc/buffer.h"

#include "glibc/header.h"

#include <errno.h>
#include <string.h>

enum { ALIGNMENT = 16 };

static uintptr_t start, next, end;
static struct libc_functions real;

static bool holds(const void *block)
{
    return (uintptr_t)block - start < end - start;
}

/* Each block follows its size, flagged so that no list and no region takes it for glibc's. */
static void *buffer_memalign(size_t alignment, size_t size)
{
    uintptr_t block = round_up(next + sizeof(size_t), max_size(alignment, ALIGNMENT));
    if (block < next || block >= end || size > end - block) {
        errno = ENOMEM;
        return NULL;
    }
    size = round_up(size, sizeof(size_t));
    ((size_t *)block)[-1] = size | MAPPED_ALONE;
    next = block + size;
    return (void *)block;
}

static void *buffer_malloc(size_t size)
{
    return buffer_memalign(ALIGNMENT, size);
}

static void *buffer_calloc(size_t count, size_t size)
{
    return buffer_malloc(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size);
}

static size_t usable_size(void *block)
{
    return holds(block) ? header_size(block) : real.malloc_usable_size(block);
}

static void *copy_out(void *block, size_t size)
{
    void *copy = libc.malloc(size);
    return copy ? memcpy(copy, block, min_size(size, usable_size(block))) : NULL;
}

static void keep(void *block)
{
    (void)block;
}

void buffer_stand_in(void *memory, size_t size)
{
    if (!real.malloc)
        real = libc;
    start = next = (uintptr_t)memory;
    end = start + size;
    libc = (struct libc_functions){.malloc = buffer_malloc,
                                   .free = keep,
                                   .calloc = buffer_calloc,
                                   .realloc = copy_out,
                                   .memalign = buffer_memalign,
                                   .aligned_alloc = buffer_memalign,
                                   .malloc_usable_size = usable_size,
                                   LIBC_NO_EXTENSIONS};
}

static void free_either(void *block)
{
    if (!holds(block))
        real.free(block);
}

static void *realloc_either(void *block, size_t size)
{
    return holds(block) ? copy_out(block, size) : real.realloc(block, size);
}

void buffer_hand_over(const struct libc_functions *functions)
{
    libc = real = *functions;
    if (next != start) {
        libc.free = free_either;
        libc.realloc = realloc_either;
        libc.malloc_usable_size = usable_size;
    }
}
