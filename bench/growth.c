/* growth SLOTS STEPS MOST: how fast are buffers that start with calloc and grow by realloc, in
 * random order and by random steps, until they pass MOST bytes? */
#include "bench.h"

int main(int argc, char **argv)
{
    (void)argc;
    size_t slots = argument(argv, 1), steps = argument(argv, 2), most = argument(argv, 3);
    struct buffer {
        char *bytes;
        size_t size;
    } *buffers = calloc(slots, sizeof *buffers);
    uint64_t random = 1;
    double start = now();
    while (steps--) {
        struct buffer *buffer = &buffers[pick(&random, slots)];
        size_t added = 1 + pick(&random, most / 4);
        if (buffer->size && buffer->size + added <= most) {
            buffer->size += added;
            buffer->bytes = realloc(buffer->bytes, buffer->size);
        } else {
            free(buffer->bytes);
            *buffer = (struct buffer){calloc(1, added), added};
        }
        use(buffer->bytes + buffer->size - 1);
    }
    exit(report_time(start));
}
