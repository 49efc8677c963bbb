/* pair SIZE COUNT: how fast is a malloc that is freed at once? */
#include "bench.h"

int main(int argc, char **argv)
{
    (void)argc;
    size_t size = argument(argv, 1), count = argument(argv, 2);
    double start = now();
    for (size_t i = 0; i < count; i++)
        free(use(malloc(size)));
    return report_time(start);
}
