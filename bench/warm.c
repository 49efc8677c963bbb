/* warm MIB: uses so much in huge pages and frees it, for the next program to get. A virtual
 * machine's host takes free pages back, and their first touch is then ten times as dear. */
#include "bench.h"

#include <sys/mman.h>

int main(int argc, char **argv)
{
    (void)argc;
    size_t bytes = argument(argv, 1) << 20;
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        abort();
    madvise(pages, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += 4096)
        use(pages + at);
}
