/* The policy's promise: whatever the program does with one kind of block, faulting memory in again
 * costs at most 2% of the time, and a few heaps. */
#include "watch.h"

#include <semaphore.h>
#include <sys/prctl.h>

/* At decay.c's price of 0.6 ms a MiB. */
#define BYTES_PER_MS (MIB / 30)

enum { STEPS = 120, PARTS = 8, MOST_THREADS = 4 };

static uint64_t random_state;
static size_t least_size, greatest_size, heap;
static void *parts[PARTS];
static size_t wanted_parts;
static sem_t turns[MOST_THREADS], done;

static void fill_part(void **chain)
{
    size_t size = least_size + pick(&random_state, greatest_size - least_size + 1);
    CHECK(size <= heap / PARTS);
    fill(chain, size, heap / PARTS / size * size);
}

/* Fills or frees parts, from any one on, until as many are live as wanted. */
static void move_level(void)
{
    size_t live = 0;
    for (size_t i = 0; i < PARTS; i++)
        live += parts[i] != NULL;
    for (size_t i = pick(&random_state, PARTS); live != wanted_parts; i = (i + 1) % PARTS) {
        if (live < wanted_parts && !parts[i]) {
            fill_part(&parts[i]);
            live++;
        } else if (live > wanted_parts && parts[i]) {
            drain(&parts[i]);
            live--;
        }
    }
}

static void *work_in_turn(void *turn)
{
    while (sem_wait(turn) == 0) {
        move_level();
        sem_post(&done);
    }
    return NULL;
}

/* Prints the most by which any stretch of the sequence exceeds the 2%, in percent of the heap.
 * Arguments: SEED THREADS LEAST_SIZE GREATEST_SIZE HEAP DELAY_MS */
SCENARIO(a_random_sequence)
{
    stop_the_clock();
    use_small_stacks();
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0); /* so that each fault is one page */
    random_state = number_argument(0);
    size_t threads = number_argument(1), delay = number_argument(5);
    least_size = number_argument(2);
    greatest_size = number_argument(3);
    heap = number_argument(4);
    for (size_t i = 1; i < threads; i++)
        start_thread(work_in_turn, &turns[i]);
    size_t debt = 0, worst = 0, longest_pause = 0;
    for (size_t step = 0; step < STEPS; step++) {
        if (step % 40 == 0)
            longest_pause = delay << pick(&random_state, 4);
        size_t turn = pick(&random_state, threads), pause_ms = pick(&random_state, longest_pause);
        wanted_parts = pick(&random_state, 4) ? step % 2 * PARTS : pick(&random_state, PARTS + 1);
        long before = faults();
        if (turn)
            CHECK(sem_post(&turns[turn]) == 0 && sem_wait(&done) == 0);
        else
            move_level();
        pause_ms = wanted_parts == PARTS ? pause_ms / 8 : pause_ms;
        wait_ms(pause_ms);
        debt += (size_t)(faults() - before) * (size_t)getpagesize();
        worst = debt > worst ? debt : worst;
        debt -= debt < pause_ms * BYTES_PER_MS ? debt : pause_ms * BYTES_PER_MS;
    }
    printf("%zu\n", worst * 100 / heap);
}
