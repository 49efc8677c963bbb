/* A request that missed the inlined paths, and one attempt to serve it. */
#pragma once

#include "base/compiler.h"

enum call {
    CALL_MALLOC,
    CALL_CALLOC,
    CALL_REALLOC,
    CALL_MEMALIGN,
    CALL_ALIGNED_ALLOC,
    CALL_OPTIONAL, /* malloc without the out-of-memory loop */
    CALL_SIZED,    /* sgipool_alloc */
};

struct request {
    enum call call;
    size_t size;
    size_t alignment;
    void *old; /* a block of libc's to resize, or NULL */
    const void *caller;
    size_t class_id; /* 0 if the pool cannot serve it */
    bool sampled;    /* decided beforehand only if it has a class */
    bool over_limit; /* why the last attempt failed */
};

/* Tries the pool, borrowing and libc in turn. NULL comes with errno set. */
void *request_attempt(struct request *request);
