/* glibc's extensions, extended in turn to cover the pool. */
#define mallinfo2 glibc_mallinfo2 /* ours returns the same layout under another name */
#include "interposed.h"
#undef mallinfo2

#include "alloc/route.h"
#include "glibc/old_info.h"
#include "glibc/thresholds.h"
#include "libc/next.h"
#include "report/counters.h"

#include <stdio.h>
#include <string.h>

/* A wrapper that comes after us may be calling the second names on our behalf, and then they must
 * go straight to glibc. Otherwise they are ours, so that the ledger sees every block. */
#define SECOND_NAME(name, block)                                                                   \
    (libc_resolve(), libc.kind >= LIBC_OWN || !next_second_names.name || pool_owns(block)          \
                         ? name                                                                    \
                         : next_second_names.name)

EXPORT void *libc_named_malloc(size_t size)
{
    return SECOND_NAME(malloc, NULL)(size);
}

EXPORT void libc_named_free(void *block)
{
    SECOND_NAME(free, block)(block);
}

EXPORT void *libc_named_calloc(size_t count, size_t size)
{
    return SECOND_NAME(calloc, NULL)(count, size);
}

EXPORT void *libc_named_realloc(void *block, size_t size)
{
    return SECOND_NAME(realloc, block)(block, size);
}

EXPORT void *libc_named_memalign(size_t alignment, size_t size)
{
    return SECOND_NAME(memalign, NULL)(alignment, size);
}

EXPORT int mallopt(int parameter, int value)
{
    libc_resolve();
    thresholds_note_setting(parameter, value);
    if (parameter == M_PERTURB)
        POKE(ledger_perturbs, value != 0);
    return libc.mallopt(parameter, value);
}

/* What glibc's own figures lack. To glibc, the blocks that we keep are in use. */
struct addition {
    size_t held, live; /* in the pool */
    size_t listed;
};

static struct libc_info read_info(struct addition *added)
{
    struct figures figures;
    libc_resolve();
    counters_read(&figures);
    struct libc_info info = libc.mallinfo2();
    added->live = figures.stats.pool_live;
    added->held = max_size(figures.stats.pool_resident, added->live);
    size_t mapped = min_size(figures.libc_large, info.hblkhd);
    added->listed = min_size(figures.libc_kept - mapped, info.uordblks);
    info.hblkhd -= mapped;
    info.arena += added->held;
    info.uordblks += added->live - added->listed;
    info.fordblks += added->held - added->live + added->listed;
    return info;
}

EXPORT struct libc_info mallinfo2(void)
{
    struct addition added;
    return read_info(&added);
}

EXPORT struct mallinfo mallinfo(void)
{
    return narrow_info(mallinfo2());
}

/* Calls libc's malloc_info, or with no stream its malloc_stats. They print with an arena's lock
 * held, and stdio may allocate or free meanwhile. */
static int let_libc_print(FILE *xml)
{
    return INSIDE_LIBC(xml ? libc.malloc_info(0, xml) : (libc.malloc_stats(), 0));
}

/* Follows glibc's lines with the pool's and the sum, in the same form. */
EXPORT void malloc_stats(void)
{
    struct addition added;
    struct libc_info all = read_info(&added);
    let_libc_print(NULL);
    fprintf(stderr,
            "Pool (sgipool):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n"
            "Total (incl. mmap and pool):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n",
            added.held, added.live, all.arena + all.hblkhd, all.uordblks + all.hblkhd);
}

/* Copies lines of glibc's XML, adding to the sizes that the pool has a part in. */
static void print_sums(FILE *stream, const char *lines, size_t held, size_t unused)
{
    static const char key[] = " size=\"";
    for (const char *size; (size = strstr(lines, key));) {
        size += strlen(key);
        const char *element = memrchr(lines, '<', (size_t)(size - lines)) ?: lines;
        size_t more = strncmp(element, "<total ", strlen("<total ")) != 0    ? held
                      : memmem(element, (size_t)(size - element), "rest", 4) ? unused
                                                                             : 0;
        char *end;
        fprintf(stream, "%.*s%zu", (int)(size - lines), lines, strtoul(size, &end, 10) + more);
        lines = end;
    }
    fputs(lines, stream);
}

/* The pool is one more heap after glibc's, and counts in the sums that follow. */
static void print_with_pool(FILE *stream, const char *xml, struct addition added)
{
    static const char heap_end[] = "</heap>\n";
    const char *sums = xml;
    size_t heaps = 0;
    for (const char *end; (end = strstr(sums, heap_end)); heaps++)
        sums = end + strlen(heap_end);
    if (heaps) {
        fprintf(stream, "%.*s<heap nr=\"%zu\">\n", (int)(sums - xml), xml, heaps);
        print_sums(stream,
                   "<sizes>\n</sizes>\n"
                   "<total type=\"fast\" count=\"0\" size=\"0\"/>\n"
                   "<total type=\"rest\" count=\"0\" size=\"0\"/>\n"
                   "<system type=\"current\" size=\"0\"/>\n"
                   "<system type=\"max\" size=\"0\"/>\n"
                   "<aspace type=\"total\" size=\"0\"/>\n"
                   "<aspace type=\"mprotect\" size=\"0\"/>\n</heap>\n",
                   added.held, added.held - added.live);
    }
    print_sums(stream, sums, added.held, added.held - added.live + added.listed);
}

/* With no memory for a copy of glibc's text, that is printed as it is. */
EXPORT int malloc_info(int options, FILE *stream)
{
    struct addition added;
    read_info(&added);
    if (options)
        return libc.malloc_info(options, stream);
    char *xml = NULL;
    size_t size;
    FILE *copy = open_memstream(&xml, &size);
    bool is_whole = copy && let_libc_print(copy) == 0 && !ferror(copy);
    is_whole &= copy && fclose(copy) == 0 && xml;
    if (is_whole)
        print_with_pool(stream, xml, added);
    free(xml);
    return is_whole ? 0 : let_libc_print(stream);
}
