// libsgipool for C++11 and later: an allocator for the standard containers, and pooled classes.
#ifndef SGIPOOL_HPP
#define SGIPOOL_HPP

#include "sgipool.h"

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <type_traits>

namespace sgipool
{
namespace detail
{

constexpr std::size_t pool_alignment = 16;

template <class Error>
[[noreturn]] inline void fail()
{
#ifdef __cpp_exceptions
    throw Error();
#else
    std::abort();
#endif
}

// A type's size is a multiple of its alignment, so up to 16 the size alone picks a fitting block.
SGIPOOL_INLINE void *try_allocate(std::size_t size, std::size_t alignment)
{
    if (alignment <= pool_alignment)
        return sgipool_alloc(size ? size : alignment);
    return sgipool_alloc_aligned(size, alignment);
}

__attribute__((noinline, cold, unused)) static void *retry(std::size_t size, std::size_t alignment)
{
    for (;;) {
        std::new_handler handler = std::get_new_handler();
        if (!handler)
            fail<std::bad_alloc>();
        handler();
        if (void *block = try_allocate(size, alignment))
            return block;
    }
}

SGIPOOL_INLINE void *allocate(std::size_t size, std::size_t alignment)
{
    void *block = try_allocate(size, alignment);
    return SGIPOOL_LIKELY(block) ? block : retry(size, alignment);
}

SGIPOOL_INLINE void release(void *block, std::size_t size, std::size_t alignment) noexcept
{
    if (alignment <= pool_alignment)
        sgipool_free(block, size ? size : alignment);
    else
        sgipool_free_unsized(block);
}

__attribute__((unused)) static void *allocate_or_null(std::size_t size,
                                                      std::size_t alignment) noexcept
{
#ifdef __cpp_exceptions
    try {
        return allocate(size, alignment);
    } catch (...) {
        return nullptr;
    }
#else
    return try_allocate(size, alignment);
#endif
}

} // namespace detail

// Stateless: any instance frees what any other allocated, on any thread.
template <class T>
class allocator
{
  public:
    using value_type = T;
    using size_type = std::size_t;
    using difference_type = std::ptrdiff_t;
    using is_always_equal = std::true_type;
    using propagate_on_container_move_assignment = std::true_type;

    constexpr allocator() noexcept = default;
    template <class U>
    constexpr allocator(const allocator<U> &) noexcept
    {
    }

    constexpr std::size_t max_size() const noexcept { return PTRDIFF_MAX / sizeof(T); }

    T *allocate(std::size_t count)
    {
        if (count > max_size())
            detail::fail<std::bad_array_new_length>();
        return static_cast<T *>(detail::allocate(count * sizeof(T), alignof(T)));
    }

    void deallocate(T *block, std::size_t count) noexcept
    {
        detail::release(block, count * sizeof(T), alignof(T));
    }
};

template <class T, class U>
constexpr bool operator==(const allocator<T> &, const allocator<U> &) noexcept
{
    return true;
}

template <class T, class U>
constexpr bool operator!=(const allocator<T> &, const allocator<U> &) noexcept
{
    return false;
}

} // namespace sgipool

// The forms for `new` (brackets empty) or `new[]`. Each has the delete that runs when a
// constructor throws. Sizes come from the compiler, so they are right for derived classes.
#define SGIPOOL_PLAIN_FORMS(Class, brackets)                                                       \
    static void *operator new brackets(std::size_t sgipool_size)                                   \
    {                                                                                              \
        return ::sgipool::detail::allocate(sgipool_size, alignof(Class));                          \
    }                                                                                              \
    static void operator delete brackets(void *sgipool_block, std::size_t sgipool_size) noexcept   \
    {                                                                                              \
        ::sgipool::detail::release(sgipool_block, sgipool_size, alignof(Class));                   \
    }                                                                                              \
    static void *operator new brackets(std::size_t sgipool_size, const std::nothrow_t &) noexcept  \
    {                                                                                              \
        return ::sgipool::detail::allocate_or_null(sgipool_size, alignof(Class));                  \
    }                                                                                              \
    static void operator delete brackets(void *sgipool_block, const std::nothrow_t &) noexcept     \
    {                                                                                              \
        sgipool_free_unsized(sgipool_block);                                                       \
    }                                                                                              \
    static void *operator new brackets(std::size_t, void *sgipool_place) noexcept                  \
    {                                                                                              \
        return sgipool_place;                                                                      \
    }                                                                                              \
    static void operator delete brackets(void *, void *) noexcept {}

// For derived classes that are aligned beyond 16 bytes.
#ifdef __cpp_aligned_new
#define SGIPOOL_ALIGNED_FORMS(brackets)                                                            \
    static void *operator new brackets(std::size_t sgipool_size, std::align_val_t sgipool_align)   \
    {                                                                                              \
        return ::sgipool::detail::allocate(sgipool_size, static_cast<std::size_t>(sgipool_align)); \
    }                                                                                              \
    static void operator delete brackets(void *sgipool_block, std::align_val_t) noexcept           \
    {                                                                                              \
        sgipool_free_unsized(sgipool_block);                                                       \
    }                                                                                              \
    static void *operator new brackets(std::size_t sgipool_size, std::align_val_t sgipool_align,   \
                                       const std::nothrow_t &) noexcept                            \
    {                                                                                              \
        return ::sgipool::detail::allocate_or_null(sgipool_size,                                   \
                                                   static_cast<std::size_t>(sgipool_align));       \
    }                                                                                              \
    static void operator delete brackets(void *sgipool_block, std::align_val_t,                    \
                                         const std::nothrow_t &) noexcept                          \
    {                                                                                              \
        sgipool_free_unsized(sgipool_block);                                                       \
    }
#else
#define SGIPOOL_ALIGNED_FORMS(brackets)
#endif

// Put this in a public section of the class, with or without a semicolon.
#define SGIPOOL_POOLED(Class)                                                                      \
    SGIPOOL_ALIGNED_FORMS()                                                                        \
    SGIPOOL_ALIGNED_FORMS([])                                                                      \
    SGIPOOL_PLAIN_FORMS(Class, )                                                                   \
    SGIPOOL_PLAIN_FORMS(Class, [])

#endif
