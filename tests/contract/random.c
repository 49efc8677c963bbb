/* The malloc family against the model. Arguments: SEED THREADS STEPS */
#include "model.h"

static unsigned char *model_allocate(size_t size, uint64_t *random)
{
    size_t way = pick(random, 8), alignment = way ? 16 : 16UL << pick(random, 6);
    unsigned char *block = !way       ? memalign(alignment, size)
                           : way == 1 ? calloc(1, size)
                                      : malloc(size);
    CHECK(block && (uintptr_t)OPAQUE(block) % alignment == 0 && malloc_usable_size(block) >= size);
    if (way == 1)
        model_verify(&(struct held){.block = block}, size);
    if (!pick(random, 20000))
        malloc_trim(0);
    return block;
}

static unsigned char *model_resize(unsigned char *block, size_t old_size, size_t size)
{
    (void)old_size;
    return realloc(block, size);
}

static void model_release(unsigned char *block, size_t size)
{
    (void)size;
    free(block);
}

static void *work(void *number)
{
    model_run(number_argument(0) * 1000 + (uintptr_t)number,
              number_argument(2) / number_argument(1));
    return NULL;
}

SCENARIO(against_the_model)
{
    pthread_t threads[64];
    size_t count = number_argument(1);
    for (size_t i = 1; i < count; i++)
        threads[i] = start_thread(work, (void *)i);
    work(NULL);
    for (size_t i = 1; i < count; i++)
        join(threads[i]);
    model_empty();
}
