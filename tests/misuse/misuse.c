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
    for (uint64_t random = 1, count = 0; count < 1000000; count++) {
        uint64_t *block = (uint64_t *)allocate();
        block[0] = (uint64_t)pick(&random, UINT32_MAX) << 32 | count;
        block[1] = block[0] + (count % 2 ? (uintptr_t)block : -(uintptr_t)block);
        free(OPAQUE(block));
    }
    name(allocate());
}

/* These are for blocks of libc's, whose faults either we or glibc may name. */
static char *allocate_beside_a_busy_list(void)
{
    for (int round = 0; round < 3000; round++)
        fill_and_drain(number_argument(0), 4 * number_argument(0));
    return allocate();
}

SCENARIO(libc_twice_onto_a_list)
{
    char *block = allocate_beside_a_busy_list();
    free(OPAQUE(block));
    free(block);
}

SCENARIO(libc_twice_at_the_top_of_the_heap)
{
    char *block = allocate();
    free(OPAQUE(block));
    free(block);
}

/* The first free passes it to glibc, and the second finds a list with room. */
SCENARIO(libc_once_to_glibc_and_once_to_a_list)
{
    for (size_t i = 0; i < 4000; i++)
        blocks[i] = allocate();
    free(blocks[39]);
    free(OPAQUE(blocks[20]));
    free(blocks[30]);
    free(blocks[10]);
    free(allocate() == blocks[20] ? blocks[30] : blocks[20]);
}

SCENARIO(libc_realloc_of_a_listed_block)
{
    char *block = allocate_beside_a_busy_list();
    free(OPAQUE(block));
    OPAQUE(realloc(block, 2 * number_argument(0)));
}

SCENARIO(libc_write_to_a_listed_block)
{
    char *block = allocate_beside_a_busy_list();
    free(OPAQUE(block));
    memset(block, 7, 8);
    allocate();
}

SCENARIO(libc_interior_pointer)
{
    free((char *)OPAQUE(memset(allocate_beside_a_busy_list(), 0, 64)) + 32);
}

/* Too large for glibc's own cache, which does not look. */
SCENARIO(overflow_into_the_next_header)
{
    char *block = allocate_beside_a_busy_list();
    free(memset(block, 'A', malloc_usable_size(block) + 8));
}

/* The rest are for blocks on the shelf, which glibc does not know to be free. Large ones go there
 * once a heap has had to grow while another thread's lay idle. */
static void *use_a_heap(void *unused)
{
    void *chain = NULL;
    CHECK(fill(&chain, 50000, 16 * MIB) >= 16 * MIB);
    OPAQUE(malloc(50000));
    drain(&chain);
    return unused;
}

static size_t shelved_count(void)
{
    return 4 * MIB / number_argument(0) ?: 1;
}

/* Returns a block from the middle of more than a list holds. */
static char *shelve(void)
{
    free(OPAQUE(malloc(4 * MIB))); /* glibc now reuses blocks up to this size */
    for (int round = 0; round < 3; round++) {
        join(start_thread(use_a_heap, NULL));
        use_a_heap(NULL);
    }
    for (int round = 0; round < 6; round++) {
        for (size_t i = 0; i < shelved_count(); i++)
            blocks[i] = allocate();
        for (size_t i = 0; i < shelved_count(); i++)
            free(blocks[i]);
    }
    return name(blocks[shelved_count() / 2]);
}

SCENARIO(shelved_and_freed)
{
    free(shelve());
}

SCENARIO(shelved_and_freed_by_another_thread)
{
    join(start_thread(free_it, shelve()));
}

SCENARIO(shelved_and_resized)
{
    OPAQUE(realloc(shelve(), 2 * number_argument(0)));
}

SCENARIO(shelved_and_shrunk_into_the_pool)
{
    OPAQUE(realloc(shelve(), 16));
}

SCENARIO(shelved_and_written_before_reuse)
{
    shelve()[0] ^= 1;
    for (size_t i = 0; i < 2 * shelved_count(); i++)
        allocate();
}

SCENARIO(shelved_and_written_before_a_trim)
{
    shelve()[15] ^= 1;
    malloc_trim(0);
}
