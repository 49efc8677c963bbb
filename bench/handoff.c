/* handoff LENGTH BATCHES: how fast is it when one thread allocates and another reads and frees? */
#include "bench.h"

#include <semaphore.h>

enum { QUEUE = 16 };

static size_t length, batches;
static void **queue;
static sem_t filled, emptied;

static void *work(void *consumes)
{
    uint64_t random = 1;
    for (size_t batch = 0; batch < batches; batch++) {
        void **blocks = queue + batch % QUEUE * length;
        sem_wait(consumes ? &filled : &emptied);
        for (size_t i = 0; i < length; i++) {
            if (!consumes)
                blocks[i] = use(malloc(pick_small_size(&random)));
            else if (*(char *)blocks[i] == 1)
                free(blocks[i]);
            else
                abort();
        }
        sem_post(consumes ? &emptied : &filled);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    (void)argc;
    length = argument(argv, 1);
    batches = argument(argv, 2);
    queue = calloc(QUEUE * length, sizeof *queue);
    sem_init(&filled, 0, 0);
    sem_init(&emptied, 0, QUEUE);
    double start = now();
    run_threads(2, work);
    return report_time(start);
}
