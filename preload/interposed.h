/* Declarations that libc's headers lack, and what the files here share. */
#pragma once

#include "base/compiler.h"

#include <malloc.h>
#include <stdlib.h>

/* A hit starts on a cache line of its own. */
#define HOT_EXPORT EXPORT __attribute__((hot, aligned(64)))

int malloc_trim(size_t pad); // NOLINT(readability-redundant-declaration): not in musl
void cfree(void *block);
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

/* glibc's second names, which programs that wrap the malloc family call. */
void *libc_named_malloc(size_t size) __asm__("__libc_malloc");
void libc_named_free(void *block) __asm__("__libc_free");
void *libc_named_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_named_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *libc_named_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
