/* The allocator above the pool. The shared library finds it with dlsym (next.c); the static one
 * uses the program's own (linked.c). */
#pragma once

#include "base/compiler.h"

/* struct mallinfo2, which headers before glibc 2.33 lack. */
struct libc_info {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

/* What we may assume about its blocks. */
enum libc_kind {
    LIBC_STAND_IN, /* nothing, and it is only buffer.h's */
    LIBC_UNKNOWN,  /* nothing */
    LIBC_SIZED,    /* that its malloc_usable_size fits them */
    LIBC_GLIBC,    /* header.h, and that the program frees them only through us */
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
    enum libc_kind kind;
};

/* These may be called after libc_resolve. */
extern HIDDEN struct libc_functions libc;

/* Looks the functions up. That happens in the process's first allocation, if not at start-up. No
 * second thread or dlerror can exist yet, because making either allocates. */
void libc_resolve(void);

/* Makes the call that glibc expects of any thread that has allocated. */
void libc_before_thread_exit(void);

/* The value of glibc.malloc.NAME in GLIBC_TUNABLES, else of the variable alias, else NULL. It may
 * end at a colon. */
const char *libc_tunable(char *const *environment, const char *name, const char *alias);
