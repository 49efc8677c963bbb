/* tree DEPTH ROUNDS: how fast is building a binary tree and freeing it, and what does each later
 * round cost in page faults? */
#include "bench.h"

#include <sys/resource.h>

struct node {
    struct node *left, *right;
    size_t value;
};

static struct node *build(size_t depth)
{
    struct node *node = malloc(sizeof *node);
    node->value = depth;
    node->left = depth ? build(depth - 1) : NULL;
    node->right = depth ? build(depth - 1) : NULL;
    return node;
}

static void release(struct node *node)
{
    if (node->left) {
        release(node->left);
        release(node->right);
    }
    free(node);
}

static long faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

int main(int argc, char **argv)
{
    (void)argc;
    size_t depth = argument(argv, 1), rounds = argument(argv, 2);
    long after_second = 0;
    double start = now();
    for (size_t round = 1; round <= rounds; round++) {
        release(build(depth));
        if (round == 2)
            after_second = faults();
    }
    printf("{\"seconds\": %.6f, \"faults\": %ld}\n", now() - start, faults() - after_second);
}
