/* The pool's address range: a random place, mapped in small steps. Upwards lie the chunks' records,
 * the tag table and the chunks; each part grows into unreserved space. The range holds the chunks
 * that no shard has, behind one lock that may be taken under a shard's. */
#pragma once

#include "base/os.h"
#include "pool/size_class.h"

enum {
    HUGE_PAGE_CHUNKS = HUGE_PAGE_SIZE / CHUNK_SIZE,
    CHUNK_TAGS = CHUNK_SIZE >> SGIPOOL_TAG_SHIFT,
    MAX_CHUNKS = SGIPOOL_MAX_TAGS / CHUNK_TAGS,
};

/* Records come in groups: a plane of 64 chunk headers, then 16 planes that each hold one cache
 * line of those chunks' bitmaps. Planes that only smaller blocks need never become resident. */
enum { RECORD_LINE = 64, GROUP_CHUNKS = 64, PLANE_SIZE = 4096, GROUP_SIZE = 17 * PLANE_SIZE };
#define RECORDS_BELOW_BASE (8192 * MIB)

extern HIDDEN struct sgipool_range range;

struct range_figures {
    size_t resident, peak, mapped, given_back;
    size_t idle;      /* resident pages that shards know to hold only free blocks */
    size_t empty;     /* the part of idle that is in empty chunks */
    bool was_refused; /* the range could not grow; whoever acts on that clears it */
};

/* Updated with relaxed atomics. */
extern HIDDEN struct range_figures range_figures;

void range_start(void);

/* Takes a chunk, tagged TAG_EMPTY, and says whether it is resident. False if the system refuses. */
bool range_take(bool may_be_huge, size_t *index, bool *resident);
/* Takes chunks back, and purges them. resident is how much of them is. */
void range_put(size_t first, size_t count, size_t resident);

/* Notes pages that are about to be touched, or gives pages back. resident may be less than size. */
void range_note_resident(size_t bytes);
bool range_purge(void *start, size_t size, size_t resident);
/* Tags whole pages. */
void range_set_tags(const void *start, size_t size, size_t tag);

/* Unmaps every chunk that no shard has, which returns its share of RLIMIT_AS, RLIMIT_DATA and the
 * commit charge too. Growth may then ask the system again straight after a refusal. */
void range_trim(void);

/* Every chunk below this has a record. Pairs with the release in range.c. */
ALWAYS_INLINE size_t range_chunk_count(void)
{
    return __atomic_load_n(&range.tags, __ATOMIC_ACQUIRE) / CHUNK_TAGS;
}

ALWAYS_INLINE size_t range_index_of(const void *block)
{
    return ((uintptr_t)block - range.base) / CHUNK_SIZE;
}

ALWAYS_INLINE char *range_address(size_t index)
{
    return (char *)range.base + index * CHUNK_SIZE;
}

ALWAYS_INLINE uint8_t *range_tags(void)
{
    return (uint8_t *)range.base - SGIPOOL_MAX_TAGS;
}

/* That of the chunk's first page. */
ALWAYS_INLINE enum tag range_chunk_tag(size_t index)
{
    return PEEK(range_tags()[index * CHUNK_TAGS]);
}

ALWAYS_INLINE void *range_record(size_t index)
{
    return (char *)range.base - RECORDS_BELOW_BASE + index / GROUP_CHUNKS * GROUP_SIZE +
           index % GROUP_CHUNKS * RECORD_LINE;
}
