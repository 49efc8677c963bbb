/* strings MIB LEAST MOST [thread]: how fast is building MIB of strings of random lengths, in the
 * main thread or in another? */
#include "bench.h"

static size_t bytes, least, sizes;

static void *build(void *newest)
{
    uint64_t random = 1;
    for (size_t built = 0, size; built < bytes; built += size) {
        size = least + pick(&random, sizes);
        void **string = memset(malloc(size), 'x', size);
        *string = newest;
        newest = string;
    }
    ESCAPE(newest);
    return newest;
}

int main(int argc, char **argv)
{
    bytes = argument(argv, 1) << 20;
    least = argument(argv, 2);
    sizes = argument(argv, 3) - least + 1;
    double start = now();
    if (argc > 4)
        run_threads(1, build);
    else
        build(NULL);
    exit(report_time(start));
}
