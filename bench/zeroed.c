/* zeroed SIZE BLOCKS ROUNDS: how fast is calloc, in batches that are used and then freed? */
#include "bench.h"

int main(int argc, char **argv)
{
    (void)argc;
    size_t size = argument(argv, 1), count = argument(argv, 2), rounds = argument(argv, 3);
    char **blocks = calloc(count, sizeof *blocks);
    double start = now();
    while (rounds--) {
        for (size_t i = 0; i < count; i++) {
            blocks[i] = calloc(1, size);
            for (size_t at = 0; at < size; at += 4096)
                use(blocks[i] + at);
        }
        for (size_t i = 0; i < count; i++)
            free(blocks[i]);
    }
    exit(report_time(start));
}
