/* rounds LENGTH ROUNDS MOST: how fast is filling a batch of blocks and freeing it, when one block
 * in ten is of MOST / 2 to MOST bytes and the rest are small? */
#include "bench.h"

int main(int argc, char **argv)
{
    (void)argc;
    size_t length = argument(argv, 1), rounds = argument(argv, 2), most = argument(argv, 3);
    void **blocks = calloc(length, sizeof *blocks);
    uint64_t random = 1;
    double start = now();
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < length; i++) {
            size_t size =
                pick(&random, 10) ? pick_small_size(&random) : most - pick(&random, most / 2);
            blocks[i] = use(memset(malloc(size), 1, size));
        }
        for (size_t i = 0; i < length; i++)
            free(blocks[i]);
    }
    free(blocks);
    return report_time(start);
}
