/* resize SMALLER LARGER COUNT: how fast is realloc of one block, back and forth? */
#include "bench.h"

int main(int argc, char **argv)
{
    (void)argc;
    size_t sizes[] = {argument(argv, 1), argument(argv, 2)}, count = argument(argv, 3);
    void *block = NULL;
    double start = now();
    for (size_t i = 0; i < count; i++)
        block = use(realloc(block, sizes[i % 2]));
    free(block);
    return report_time(start);
}
