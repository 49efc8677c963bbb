/* append STEP MOST ROUNDS: how fast is filling a buffer that realloc widens by STEP bytes at a
 * time, up to MOST? With a STEP of 0 it doubles. */
#include "bench.h"

int main(int argc, char **argv)
{
    (void)argc;
    size_t step = argument(argv, 1), most = argument(argv, 2), rounds = argument(argv, 3);
    double start = now();
    while (rounds--) {
        char *buffer = NULL;
        for (size_t size = 0, added = step ? step : 16; size < most; added = step ? step : size) {
            buffer = realloc(buffer, size + added); // NOLINT(bugprone-suspicious-realloc-usage)
            use(memset(buffer + size, 1, added));
            size += added;
        }
        free(buffer);
    }
    return report_time(start);
}
