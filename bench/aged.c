/* aged BLOCKS SIZE WALKS: how fast is building a list in an old heap and walking it? The heap is
 * aged, untimed, by freeing a random half of its blocks in random order. */
#include "bench.h"

struct node {
    struct node *next;
    size_t value;
};

int main(int argc, char **argv)
{
    (void)argc;
    size_t count = argument(argv, 1), size = argument(argv, 2), walks = argument(argv, 3);
    void **blocks = calloc(count, sizeof *blocks);
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++)
        blocks[i] = use(malloc(size));
    shuffle(blocks, count, &random);
    for (size_t i = 0; i < count / 2; i++)
        free(blocks[i]);

    double start = now();
    struct node *first = NULL, **last = &first;
    for (size_t i = 0; i < count / 2; i++) {
        *last = malloc(size);
        **last = (struct node){NULL, i};
        last = &(*last)->next;
    }
    while (walks--) {
        size_t sum = 0;
        for (const struct node *node = first; node; node = node->next)
            sum += node->value;
        ESCAPE(sum);
    }
    exit(report_time(start));
}
