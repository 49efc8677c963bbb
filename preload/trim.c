/* Apart from glibc's other extensions, because it serves on musl too. */
#include "alloc/route.h"
#include "interposed.h"

EXPORT int malloc_trim(size_t pad)
{
    return route_trim(pad);
}
