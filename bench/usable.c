/* usable SIZE BLOCKS ROUNDS: how fast is malloc_usable_size, on live blocks in random order? */
#include "bench.h"

#include <malloc.h>

int main(int argc, char **argv)
{
    (void)argc;
    size_t size = argument(argv, 1), count = argument(argv, 2), rounds = argument(argv, 3);
    void **blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = use(malloc(size));
    uint64_t random = 1;
    shuffle(blocks, count, &random);
    double start = now();
    while (rounds--)
        for (size_t i = 0; i < count; i++)
            if (malloc_usable_size(blocks[i]) < size)
                abort();
    exit(report_time(start));
}
