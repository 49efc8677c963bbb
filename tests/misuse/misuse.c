/* One misuse to a scenario. Each prints the address that the message should name. Argument: SIZE */
#include "check.h"

enum { MANY = 200000 };

static char *blocks[MANY];

static char *name(char *block)
{
    char line[32];
    CHECK(write(STDOUT_FILENO, line, (size_t)snprintf(line, sizeof line, "%p", block)) > 0);
    return OPAQUE(block);
}

static char *allocate(void)
{
    return OPAQUE(malloc(number_argument(0)));
}

static void allocate_many(void)
{
    for (size_t i = 0; i < MANY; i++)
        blocks[i] = allocate();
}

static void free_all_but_one_in(size_t kept)
{
    for (size_t i = 0; i < MANY; i++)
        if (i % kept)
            free(blocks[i]);
}

static void *free_it(void *block)
{
    free(block);
    return NULL;
}

SCENARIO(double_free_at_once)
{
    char *block = allocate();
    free(name(block));
    free(block);
}

SCENARIO(double_free_after_another)
{
    char *block = allocate(), *other = allocate();
    free(name(block));
    free(other);
    free(block);
}

SCENARIO(double_free_after_a_spill)
{
    allocate_many();
    free_all_but_one_in(2);
    free(name(blocks[1001]));
}

SCENARIO(double_free_after_its_page_went_back)
{
    allocate_many();
    free_all_but_one_in(500);
    malloc_trim(0);
    free(name(blocks[1250]));
}

SCENARIO(double_free_after_its_chunk_went_back)
{
    allocate_many();
    free_all_but_one_in(MANY);
    malloc_trim(0);
    free(name(blocks[MANY / 2]));
}

SCENARIO(double_free_from_another_thread)
{
    char *block = allocate();
    free(name(block));
    join(start_thread(free_it, block));
}

SCENARIO(double_free_through_realloc)
{
    char *block = allocate();
    free(name(block));
    OPAQUE(realloc(block, number_argument(0)));
}

SCENARIO(invalid_pointer_misaligned)
{
    free(name(allocate() + 1));
}

SCENARIO(invalid_pointer_interior)
{
    free(name(allocate() + 16));
}

SCENARIO(invalid_pointer_through_realloc)
{
    OPAQUE(realloc(name(allocate() + 16), 8));
}

SCENARIO(corrupted_first_word)
{
    char *block = allocate();
    free(name(block));
    block[0] ^= 16;
    allocate();
}

SCENARIO(corrupted_second_word)
{
    char *block = allocate(), *target = allocate();
    free(name(block));
    memcpy(block + 8, &target, sizeof target);
    allocate();
}

SCENARIO(corrupted_after_a_spill)
{
    allocate_many();
    free_all_but_one_in(2);
    memset(name(blocks[1001]), 0, 16);
    allocate_many();
}

/* The second free cannot tell, but the block must not be handed out twice. */
SCENARIO(corrupted_to_hide_a_double_free)
{
    char *block = allocate();
    free(name(block));
    memset(block, 0, 16);
    free(block);
    CHECK(allocate() != allocate());
}

/* No misuse: live data that happens to look like the mark of a free block. */
SCENARIO(innocent_contents)
{
    for (unsigned value = 0; value <= UINT16_MAX; value++) {
        uint16_t *block = (uint16_t *)allocate();
        block[7] = (uint16_t)value;
        free(OPAQUE(realloc(OPAQUE(block), 128)));
    }
    name(allocate());
}
