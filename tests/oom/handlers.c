/* Handlers for LIB:SYMBOL. */
#include <stdlib.h>
#include <string.h>

enum { ENTRIES = 4096 };

int drop_cache(size_t request);
int keep_cache(size_t request);

static void *cache[ENTRIES];

__attribute__((constructor)) static void fill_cache(void)
{
    for (int i = 0; i < ENTRIES; i++)
        cache[i] = memset(malloc(1000), 1, 1000);
}

int drop_cache(size_t request)
{
    (void)request;
    int had_any = cache[0] != NULL;
    for (int i = 0; i < ENTRIES; i++) {
        free(cache[i]);
        cache[i] = NULL;
    }
    return had_any;
}

int keep_cache(size_t request)
{
    (void)request;
    return 0;
}
