/* The allocator above the pool. The shared library finds it with dlsym (next.c); the static one
 * uses the program's own (linked.c). */
#pragma once

#include "base/compiler.h"

/* struct mallinfo2, which headers before glibc 2.33 lack. */
struct libc_info {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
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
};

/* free may be called at any time, the others after libc_resolve. */
extern HIDDEN struct libc_functions libc;

/* Does its work in the process's first allocation, if not at start-up. No second thread or dlerror
 * can exist yet, because making either allocates. */
void libc_resolve(void);

/* Makes the call that glibc expects of any thread that has allocated. */
void libc_before_thread_exit(void);

/* Bytes in libc's live blocks. Takes libc's locks and walks its free lists. */
size_t libc_live(void);
