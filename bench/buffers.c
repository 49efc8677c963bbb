/* buffers ROUNDS SIZE...: how fast is a loop that fills a few large buffers and frees them? */
#include "bench.h"

int main(int argc, char **argv)
{
    size_t rounds = argument(argv, 1);
    void **buffers = calloc((size_t)argc, sizeof *buffers);
    double start = now();
    while (rounds--) {
        for (int i = 2; i < argc; i++) {
            size_t size = argument(argv, i);
            buffers[i] = use(memset(malloc(size), 1, size));
        }
        for (int i = 2; i < argc; i++)
            free(buffers[i]);
    }
    free(buffers);
    return report_time(start);
}
