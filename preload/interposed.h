/* Declarations that libc's headers lack, and what the files here share. */
#pragma once

#include "base/compiler.h"

#include <malloc.h>
#include <stdlib.h>

/* A hit starts on a cache line of its own. */
#define HOT_EXPORT EXPORT __attribute__((hot, aligned(64)))

void cfree(void *block);
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

/* glibc's second names, which programs that wrap free or realloc call. */
void libc_named_free(void *block) __asm__("__libc_free");
void *libc_named_realloc(void *block, size_t size) __asm__("__libc_realloc");

/* These run once, before the first allocation returns. */
void extensions_bind(void);
void operators_bind(void);
