/* Short names for the compiler extensions that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(__linux__) || !defined(__LP64__) || !(defined(__x86_64__) || defined(__AARCH64EL__))
#error "libsgipool needs 64-bit little-endian Linux, on x86-64 or aarch64"
#endif

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define CACHE_ALIGNED __attribute__((aligned(64)))
/* For a variable of some KiB, all zeroes. These go last, so that the small ones share two pages. */
#define BULKY __attribute__((section(".bss.bulky")))

/* Any other TLS model may allocate on first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Relaxed atomics, for figures and hints that are read without their lock. They order nothing. */
#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define POKE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELAXED)
#define ATOMIC_ADD(place, amount) __atomic_add_fetch(&(place), (amount), __ATOMIC_RELAXED)
/* Not atomic: for a figure that others peek at, and whose writers all hold one lock. */
#define LOCKED_ADD(place, amount) POKE(place, (place) + (amount))

/* The same value, but the compiler may not swap it for another that it knows to be equal. */
#define CONCEAL(value)                                                                             \
    ({                                                                                             \
        __auto_type concealed = (value);                                                           \
        __asm__ volatile("" : "+r"(concealed));                                                    \
        concealed;                                                                                 \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

ALWAYS_INLINE size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

ALWAYS_INLINE size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* The difference, or zero if it would be negative. */
ALWAYS_INLINE size_t excess(size_t amount, size_t bound)
{
    return amount > bound ? amount - bound : 0;
}

ALWAYS_INLINE size_t round_up(size_t value, size_t power_of_two)
{
    return (value + power_of_two - 1) & -power_of_two;
}

/* Raises a high-water mark. Racing writers may lose a little of it. */
#define RAISE(mark, value)                                                                         \
    do {                                                                                           \
        size_t raised = (value);                                                                   \
        if (raised > PEEK(mark))                                                                   \
            POKE(mark, raised);                                                                    \
    } while (0)

/* Spreads every bit of a word over its high bits. */
ALWAYS_INLINE uint64_t scramble(uint64_t word)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    word *= golden_ratio;
    return (word ^ word >> 32) * golden_ratio;
}
