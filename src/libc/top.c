#include "libc/top.h"

#include "base/os.h"
#include "libc/libc.h"

#define LEAST_SHORTENING (4 * MIB)

bool top_may_hold, top_may_purge;

void top_pass_to_libc(void *block)
{
    if (header_size(block) <= GREATEST_CACHED)
        header_set_freed(block, true);
    libc.free(block);
}

static void *unseal(void *block)
{
    seal_break(block);
    return block;
}

/* A pointer that is not plainly a live block's goes to glibc, which aborts or frees it. */
static bool is_sound(const struct region *region, const void *block)
{
    size_t size = header_size(block);
    return ((uintptr_t)block | size) % BLOCK_STEP == 0 && size >= LEAST_BLOCK &&
           (uintptr_t)block >= PEEK(region->low) &&
           size <= excess(PEEK(region->high), (uintptr_t)block) && header_is_live(block);
}

/* If most of the hole below has gone back already, a hold would keep only its addresses. */
static bool should_shorten(const void *block)
{
    return !(header_word(block) & IN_THREAD_ARENA) &&
           header_hole_below(block) > 2 * region_idle() + LEAST_SHORTENING;
}

/* The exchanges of held pair with each other, so that the seal is seen. */
static void swap_in(struct heap_top *top, void *block)
{
    void *other = __atomic_exchange_n(&top->held, block, __ATOMIC_ACQ_REL);
    if ((uintptr_t)other > (uintptr_t)block) /* another thread was quicker */
        other = __atomic_exchange_n(&top->held, other, __ATOMIC_ACQ_REL);
    if (other)
        top_pass_to_libc(unseal(other));
}

void top_hold(struct region *region, void *block)
{
    if (!PEEK(top_may_hold) || !is_sound(region, block) || should_shorten(block))
        return top_pass_to_libc(block);
    sgipool_set_next(block, seal_secret, NULL, LEAST_BLOCK);
    swap_in(PEEK(region->top), block);
}

/* Its header can be read only by whoever has it. */
void *top_take(struct region *region, size_t size, size_t alignment)
{
    struct heap_top *top = PEEK(region->top);
    void *block = PEEK(top->held) ? __atomic_exchange_n(&top->held, NULL, __ATOMIC_ACQ_REL) : NULL;
    if (!block)
        return NULL;
    size_t usable = header_size(block) - HEADER_SIZE;
    if (size <= usable && size >= usable - usable / 8 && !((uintptr_t)block & (alignment - 1)))
        return unseal(block);
    swap_in(top, block);
    return NULL;
}

static size_t purge(char *block)
{
    return os_purge_within(block + LEAST_BLOCK, header_size(block) - LEAST_BLOCK - BLOCK_STEP);
}

void top_purge(struct region *region)
{
    struct heap_top *top = PEEK(region->top);
    void *block = __atomic_exchange_n(&top->held, NULL, __ATOMIC_ACQ_REL);
    if (block) {
        purge(block);
        swap_in(top, block);
    }
}

/* glibc would have built a large block on top of the held one, not beside it. */
void top_let_go(struct region *region, size_t above)
{
    char *block = __atomic_exchange_n(&PEEK(region->top)->held, NULL, __ATOMIC_ACQ_REL);
    if (!block)
        return;
    if (min_size(header_size(block), above) >= LEAST_MAPPED && PEEK(top_may_purge)) {
        struct region *own = region_find(region_key(block));
        region_count_resident(own, excess(PEEK(own->counts.touched), purge(block)),
                              PEEK(own->counts.pinned));
        region_note_holes(own);
    }
    top_pass_to_libc(unseal(block));
}
