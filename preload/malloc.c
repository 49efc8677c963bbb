/* The C allocation family. */
#include "alloc/route.h"
#include "interposed.h"

#include <errno.h>
#include <unistd.h>

HOT_EXPORT void *malloc(size_t size)
{
    return route_alloc(size, CALL_MALLOC, TAIL_CALLER);
}

HOT_EXPORT void free(void *block)
{
    route_free(block);
}

HOT_EXPORT void *calloc(size_t count, size_t size)
{
    size_t total;
    if (UNLIKELY(__builtin_mul_overflow(count, size, &total)))
        return route_slowly(SIZE_MAX, CALL_CALLOC, MALLOC_ALIGNMENT, NULL, CALLER);
    return route_calloc(total);
}

HOT_EXPORT void *realloc(void *block, size_t size)
{
    return route_realloc(block, size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return route_aligned(alignment, size, CALL_MEMALIGN);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return route_aligned(alignment, size, CALL_ALIGNED_ALLOC);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (alignment < sizeof(void *) || alignment & (alignment - 1))
        return EINVAL;
    void *block = route_aligned(alignment, size, CALL_MEMALIGN);
    if (!block)
        return ENOMEM;
    *result = block;
    return 0;
}

EXPORT void *valloc(size_t size)
{
    return route_aligned((size_t)getpagesize(), size, CALL_MEMALIGN);
}

EXPORT void *pvalloc(size_t size)
{
    size_t page = (size_t)getpagesize();
    return route_aligned(page, size > PTRDIFF_MAX ? size : round_up(size, page), CALL_MEMALIGN);
}

EXPORT size_t malloc_usable_size(void *block)
{
    return route_usable_size(block);
}

EXPORT void cfree(void *block)
{
    route_free(block);
}

/* A size cannot say where a block lives: small blocks can be libc's. */
EXPORT void free_sized(void *block, size_t size)
{
    (void)size;
    route_free(block);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    (void)size;
    route_free(block);
}
