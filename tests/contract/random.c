/* The malloc family against the model. Arguments: SEED THREADS STEPS */
#include "filter.h"
#include "model.h"

#include <dlfcn.h>

/* The bytes beyond the request are the program's too. */
static unsigned char *soil_the_end(unsigned char *block, size_t size)
{
    CHECK(block && malloc_usable_size(block) >= size);
    memset(block + size, 0xee, malloc_usable_size(block) - size);
    return block;
}

static unsigned char *model_allocate(size_t size, uint64_t *random)
{
    size_t way = pick(random, model_doublings ? 4 : 8),
           alignment = way ? 16 : 16UL << pick(random, 6);
    unsigned char *block = !way       ? memalign(alignment, size)
                           : way == 1 ? calloc(1, size)
                                      : malloc(size);
    CHECK(block && (uintptr_t)OPAQUE(block) % alignment == 0);
    if (way == 1)
        model_verify(&(struct held){.block = block}, malloc_usable_size(block));
    if (!pick(random, model_doublings ? 500 : 20000))
        malloc_trim(0);
    return soil_the_end(block, size);
}

static unsigned char *model_resize(unsigned char *block, size_t old_size, size_t size)
{
    (void)old_size;
    return soil_the_end(realloc(block, size), size);
}

/* Some blocks go back with one byte that calloc has to find. */
static void model_release(unsigned char *block, size_t size)
{
    uint64_t random = size;
    if (size % 4 == 0) {
        memset(block, 0, size);
        block[pick(&random, size)] = 1;
    }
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

/* Further argument: plainly|"perturbed unseen"|"deaf to advice" */
SCENARIO(with_blocks_of_any_size)
{
    if (strcmp(arguments[3], "perturbed unseen") == 0) {
        int (*set)(int, int) = dlsym(RTLD_DEFAULT, "__libc_mallopt");
        CHECK(set && set(M_PERTURB, 0x5a));
    }
    if (strcmp(arguments[3], "deaf to advice") == 0)
        filter_advice(ANY_ADVICE, SECCOMP_RET_ERRNO, NULL); /* with an errno of 0 */
    model_doublings = 22;
    against_the_model();
}
