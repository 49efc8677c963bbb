#include "glibc/tops.h"

#include "glibc/header.h"
#include "glibc/thresholds.h"
#include "libc/libc.h"

#include <errno.h>

#define HANDLE_SIZE (GREATEST_CACHED + BLOCK_STEP)
/* glibc looks at the top only when it frees this much in one piece. */
#define NOTICED (64 * KIB)

static bool is_held;

/* For a block that is being freed, which must keep errno. Returns it as it is if libc refuses. */
static void *resize(void *block, size_t size)
{
    int saved = errno;
    void *resized = INSIDE_LIBC(libc.realloc(block, size));
    errno = saved;
    return resized ?: block;
}

/* The request sorts holes, unless the block can grow in place. */
static void free_noticeably(void *block)
{
    header_mark_freed(block);
    libc_free(resize(block, NOTICED));
}

/* The exchanges of a handle pair with each other, so that its seal is seen. */
static void swap_handle(struct region *region, void *block)
{
    void *old = __atomic_exchange_n(&region->handle, block, __ATOMIC_ACQ_REL);
    if (old) {
        seal_break(old);
        free_noticeably(old);
    }
}

bool tops_are_held(void)
{
    return thresholds_are_tuned() ? thresholds_tuned_trim() > 2 * LEAST_MAPPED : PEEK(is_held);
}

void tops_free(struct region *region, void *block)
{
    if (header_word(block) & IN_THREAD_ARENA && !PEEK(region->handle) && tops_are_held()) {
        if (header_size(block) > 2 * HANDLE_SIZE)
            block = resize(block, HANDLE_SIZE);
        sgipool_set_next(block, seal_secret, NULL, LEAST_BLOCK);
        swap_handle(region, block);
    } else if (header_size(block) < LEAST_LARGE_HOLE) {
        free_noticeably(block);
    } else {
        header_mark_freed(block);
        libc_free(block);
    }
}

static void free_handles(void)
{
    EACH_REGION(region)
        swap_handle(region, NULL);
}

void tops_shorten(void)
{
    if (tops_are_held())
        thresholds_override_trim(LEAST_MAPPED);
    free_handles();
    if (tops_are_held())
        thresholds_override_trim(thresholds_are_tuned() ? 0 : SIZE_MAX);
}

void tops_hold(bool held)
{
    if (held == PEEK(is_held) || libc.kind != LIBC_GLIBC || thresholds_are_tuned())
        return;
    POKE(is_held, held);
    thresholds_override_trim(held ? SIZE_MAX : 0);
    if (!held)
        free_handles();
}
