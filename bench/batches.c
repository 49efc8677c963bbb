/* batches LENGTH ROUNDS: how fast are batches of mixed sizes, freed in the order they came? */
#include "bench.h"

int main(int argc, char **argv)
{
    (void)argc;
    size_t length = argument(argv, 1), rounds = argument(argv, 2);
    void **blocks = calloc(length, sizeof *blocks);
    uint64_t random = 1;
    double start = now();
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < length; i++)
            blocks[i] = use(malloc(pick_small_size(&random)));
        for (size_t i = 0; i < length; i++)
            free(blocks[i]);
    }
    free(blocks);
    return report_time(start);
}
