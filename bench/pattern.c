/* pattern SEED [describe]: how much CPU time does the pattern of that seed take, or what is it? */
#include "pattern.h"

#include <semaphore.h>
#include <sys/mman.h>

enum { KEPT = 256, MARK = 0x5a };

/* The blocks that one line of work holds. Only one thread has it at a time. */
struct desk {
    _Alignas(128) uint64_t random;
    struct held {
        void **slots;
        size_t used, next;
        void *kept[KEPT];
    } held[MOST_KINDS];
    size_t jobs_done;
    sem_t vacant, filled;
};

static struct pattern pattern;
static struct desk desks[MOST_THREADS];

static char *write_to(char *block, size_t from, size_t size, enum writes writes)
{
    if (!block)
        abort();
    memset(block + from, MARK, (writes == ALL_OF_IT || size < HEAD ? size : HEAD) - from);
    for (size_t at = STRIDE; writes == HERE_AND_THERE && at < size; at += STRIDE)
        block[at] = MARK;
    ESCAPE(block);
    return block;
}

static char *grow(size_t size, bool doubles)
{
    char *block = NULL;
    size_t step = size / APPENDS + 1;
    for (size_t have = 0, next; have < size; have = next) {
        next = have + (doubles && have ? have : step);
        next = next < size ? next : size;
        block = write_to(realloc(block, next), have, next, ALL_OF_IT);
    }
    return block;
}

static char *make(const struct kind *kind, uint64_t *random)
{
    size_t size = kind->sizes[pick(random, SIZES)];
    void *block = NULL;
    switch (kind->call) {
    case MALLOC:
        return write_to(malloc(size), 0, size, kind->writes);
    case CALLOC:
        return write_to(calloc(1, size), 0, size, kind->writes);
    case ALIGNED:
        return write_to(posix_memalign(&block, kind->alignment, size) ? NULL : block, 0, size,
                        kind->writes);
    case SHRUNK:
        return realloc(write_to(malloc(3 * size), 0, size, ALL_OF_IT), size);
    default:
        return grow(size, kind->call == DOUBLED);
    }
}

static void discard(struct desk *desk, const struct kind *kind, void **slot)
{
    char *block = *slot;
    if (kind->is_read && *block != MARK)
        abort();
    if (pattern.keep_one_in && pick(&desk->random, pattern.keep_one_in) == 0) {
        void **kept = desk->held[kind - pattern.kinds].kept;
        void **place = &kept[pick(&desk->random, kind->count < KEPT ? kind->count : KEPT)];
        block = *place;
        *place = *slot;
    }
    free(block);
}

static void add(struct desk *desk, const struct kind *kind, struct held *held)
{
    size_t at = held->used;
    if (at < kind->room) {
        held->used++;
    } else {
        at = kind->life == IN_A_CACHE ? pick(&desk->random, kind->room) : held->next;
        held->next = at + 1 < kind->room ? at + 1 : 0;
        discard(desk, kind, &held->slots[at]);
    }
    held->slots[at] = make(kind, &desk->random);
}

static bool is_in_phase(const struct desk *desk, size_t kind)
{
    return !pattern.phase_jobs || desk->jobs_done / pattern.phase_jobs % pattern.kind_count == kind;
}

/* Frees what does not last into the next job. */
static void clear(struct desk *desk)
{
    for (size_t k = 0; k < pattern.kind_count; k++) {
        const struct kind *kind = &pattern.kinds[k];
        struct held *held = &desk->held[k];
        if (kind->life >= IN_A_WINDOW && is_in_phase(desk, k))
            continue;
        if (kind->order == SHUFFLED)
            shuffle(held->slots, held->used, &desk->random);
        for (size_t i = 0; i < held->used; i++)
            discard(desk, kind, &held->slots[kind->order == BACKWARDS ? held->used - 1 - i : i]);
        held->used = held->next = 0;
    }
}

static size_t blocks_in_job(const struct kind *kind, size_t job)
{
    size_t step = job % (LULL_JOBS + 1);
    if (pattern.load == RISING)
        return 1 + (kind->count - 1) * (step + 1) / (LULL_JOBS + 1);
    return pattern.load == BURSTS && step ? 1 + kind->count / LULL_SHARE : kind->count;
}

/* Makes a job's blocks, with the kinds mixed at random. */
static void fill(struct desk *desk)
{
    size_t left[MOST_KINDS] = {0}, total = 0;
    for (size_t k = 0; k < pattern.kind_count; k++)
        if (is_in_phase(desk, k))
            total += left[k] = blocks_in_job(&pattern.kinds[k], desk->jobs_done);
    for (; total; total--) {
        size_t k = 0;
        for (size_t drawn = pick(&desk->random, total); k + 1 < MOST_KINDS && drawn >= left[k];)
            drawn -= left[k++];
        left[k]--;
        add(desk, &pattern.kinds[k], &desk->held[k]);
    }
    desk->jobs_done++;
}

static void pause_after(size_t job, struct desk *desk)
{
    size_t between = pattern.jobs / (PAUSES + 1);
    if (!pattern.pause_ms || (job + 1) % between || (job + 1) / between > PAUSES)
        return;
    size_t naps = pattern.pauses_are_silent ? 1 : pattern.pause_ms / 20;
    for (size_t nap = 0; nap < naps; nap++) {
        usleep(1000 * pattern.pause_ms / naps);
        for (int i = 0; !pattern.pauses_are_silent && i < 200; i++)
            free(use(malloc((size_t)16 << pick(&desk->random, 8))));
    }
}

static void *work_side_by_side(void *number)
{
    struct desk *desk = &desks[(uintptr_t)number];
    for (size_t job = 0; job < pattern.jobs; job++) {
        fill(desk);
        clear(desk);
        pause_after(job, desk);
    }
    return NULL;
}

/* Frees what the thread before has left. */
static void *take_over(void *nothing)
{
    clear(desks);
    fill(desks);
    return nothing;
}

static void *work_in_turn(void *number)
{
    size_t self = (uintptr_t)number;
    struct desk *desk = &desks[self];
    for (size_t job = 0; job < pattern.jobs; job++) {
        sem_wait(&desks[(self + pattern.threads - 1) % pattern.threads].filled);
        if (pattern.team == RELAY) {
            take_over(NULL);
        } else {
            fill(desk);
            clear(desk);
        }
        if (self == 0)
            pause_after(job, desk);
        sem_post(&desk->filled);
    }
    return NULL;
}

/* Of each two threads, one fills two desks by turns and the other clears them. */
static void *work_in_pipeline(void *number)
{
    size_t self = (uintptr_t)number;
    bool clears = self % 2;
    for (size_t job = 0; job < 2 * pattern.jobs; job++) {
        struct desk *desk = &desks[self - clears + job % 2];
        sem_wait(clears ? &desk->filled : &desk->vacant);
        (clears ? clear : fill)(desk);
        if (!clears && job % 2)
            pause_after(job / 2, desk);
        sem_post(clears ? &desk->vacant : &desk->filled);
    }
    return NULL;
}

static void work(void)
{
    switch (pattern.team) {
    case SIDE_BY_SIDE:
        if (pattern.threads == 1)
            work_side_by_side(NULL);
        else
            run_threads(pattern.threads, work_side_by_side);
        break;
    case IN_TURN:
    case RELAY:
        sem_post(&desks[pattern.threads - 1].filled);
        run_threads(pattern.threads, work_in_turn);
        break;
    case PIPELINES:
        run_threads(pattern.threads, work_in_pipeline);
        break;
    case THREAD_PER_JOB:
        for (size_t job = 0; job < pattern.jobs; job++) {
            for (size_t i = 0; i < pattern.threads; i++)
                run_threads(1, take_over);
            pause_after(job, desks);
        }
    }
}

int main(int argc, char **argv)
{
    size_t seed = argument(argv, 1);
    draw_pattern(&pattern, seed);
    if (argc > 2) {
        describe_pattern(&pattern);
        return puts("") < 0;
    }
    for (size_t i = 0; i < MOST_THREADS; i++) {
        desks[i].random = seed * MOST_THREADS + i;
        sem_init(&desks[i].vacant, 0, 1);
        sem_init(&desks[i].filled, 0, 0);
        for (size_t k = 0; k < pattern.kind_count; k++)
            desks[i].held[k].slots =
                mmap(NULL, pattern.kinds[k].room * sizeof(void *), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    clock_t start = clock();
    work();
    return printf("{\"seconds\": %.6f}\n", (double)(clock() - start) / CLOCKS_PER_SEC) < 0;
}
