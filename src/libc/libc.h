/* The allocator above the pool. The shared library finds it with dlsym (next.c); the static one
 * uses the program's own (native_linked.c, in the folder of glibc or of musl). */
#pragma once

#include "base/compiler.h"

#include <stdio.h>

/* struct mallinfo2, which headers before glibc 2.33 lack. */
struct libc_info {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

/* What we may assume about its blocks. */
enum libc_kind {
    LIBC_STAND_IN, /* nothing, and it is only buffer.h's */
    LIBC_UNKNOWN,  /* nothing */
    LIBC_SIZED,    /* that its malloc_usable_size fits them */
    LIBC_OWN,      /* also that it is libc's own, and that the program frees only through us */
    LIBC_GLIBC,    /* also all that the folder glibc knows */
};

struct libc_functions {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    size_t (*malloc_usable_size)(void *block);
    int (*malloc_trim)(size_t pad);
    void (*malloc_stats)(void);
    struct libc_info (*mallinfo2)(void);
    int (*mallopt)(int parameter, int value);
    int (*malloc_info)(int options, FILE *stream);
    enum libc_kind kind;
    /* The program has an allocator or a heap checker of its own, whose private calls may be given
     * any block. Each must then be that one's, and of the size that was asked for. */
    bool wants_every_block;
    bool resizes_to_nothing; /* realloc(block, 0) returns a block */
};

/* For an allocator that lacks glibc's extensions. */
int libc_trim_nothing(size_t pad);
void libc_print_nothing(void);
struct libc_info libc_hold_nothing(void);
int libc_set_nothing(int parameter, int value);
int libc_describe_nothing(int options, FILE *stream);
#define LIBC_NO_EXTENSIONS                                                                         \
    .malloc_trim = libc_trim_nothing, .malloc_stats = libc_print_nothing,                          \
    .mallinfo2 = libc_hold_nothing, .mallopt = libc_set_nothing,                                   \
    .malloc_info = libc_describe_nothing

/* For libsgipool.a: whichever functions the program has. */
#define LIBC_BY_NAME                                                                               \
    .malloc = malloc, .free = free, .calloc = calloc, .realloc = realloc, .memalign = memalign,    \
    .aligned_alloc = aligned_alloc, .malloc_usable_size = malloc_usable_size, .kind = LIBC_SIZED

/* These may be called after libc_resolve. */
extern HIDDEN struct libc_functions libc;

/* Not 0 while this thread is inside libc's allocator, which may then hold a lock that mallopt and
 * malloc_trim wait for. stdio, a hook on madvise or a signal handler may call us from there. */
extern HIDDEN THREAD_LOCAL unsigned libc_depth;

#define INSIDE_LIBC(call)                                                                          \
    ({                                                                                             \
        libc_depth++;                                                                              \
        __auto_type returned = (call);                                                             \
        libc_depth--;                                                                              \
        returned;                                                                                  \
    })

ALWAYS_INLINE void libc_free(void *block)
{
    libc_depth++;
    libc.free(block);
    libc_depth--;
}

/* Looks the functions up. That happens in the process's first allocation, if not at start-up. No
 * second thread or dlerror can exist yet, because making either allocates. */
void libc_resolve(void);

/* Makes any call that libc expects of a thread that has allocated. */
void libc_before_thread_exit(void);

/* What the loader keeps for debuggers, or NULL in a static program. */
const struct r_debug *libc_loader_state(void);

/* The value of glibc.malloc.NAME in GLIBC_TUNABLES, else of the variable alias, else NULL. It may
 * end at a colon. */
const char *libc_tunable(char *const *environment, const char *name, const char *alias);
