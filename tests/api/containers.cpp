// sgipool.hpp. It must build without warnings in every standard from C++11.
#include <sgipool.hpp>

#include <cassert>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace
{

using sgipool::allocator;
using Entry = std::pair<const int, int>;

struct alignas(64) Wide {
    char bytes[64];
};

struct Base {
    SGIPOOL_POOLED(Base)
    explicit Base(bool fails = false)
    {
        if (fails)
            throw 1;
    }
    virtual ~Base() = default;
    long value = 0;
};

struct Derived : Base {
    char more[40];
};

struct Huge : Base {
    char more[1000];
};

struct alignas(128) WideDerived : Base {
};

struct Failing {
    SGIPOOL_POOLED(Failing);
    Failing() { throw 1; }
    ~Failing() {}
};

size_t live()
{
    sgipool_stats stats;
    sgipool_get_stats(&stats);
    return stats.pool_live;
}

bool is_aligned(const void *block, size_t alignment)
{
    volatile uintptr_t address = reinterpret_cast<uintptr_t>(block);
    return address % alignment == 0;
}

template <class Error, class Action>
bool throws(Action action)
{
    try {
        action();
    } catch (const Error &) {
        return true;
    }
    return false;
}

void use_containers()
{
    size_t before = live();
    std::list<int, allocator<int>> list(1000);
    assert(live() - before == 24000);
    std::map<int, int, std::less<int>, allocator<Entry>> map;
    std::unordered_map<int, int, std::hash<int>, std::equal_to<int>, allocator<Entry>> hashed;
    std::set<int, std::less<int>, allocator<int>> set;
    std::forward_list<long double, allocator<long double>> forward;
    std::deque<int, allocator<int>> deque;
    std::vector<Wide, allocator<Wide>> wide;
    std::basic_string<char, std::char_traits<char>, allocator<char>> text;
    for (int i = 0; i < 1000; i++) {
        map[i] = hashed[i] = i;
        set.insert(i);
        forward.push_front(i);
        deque.push_back(i);
        wide.emplace_back();
        text += 'x';
        assert(is_aligned(wide.data(), 64) && is_aligned(&forward.front(), alignof(long double)));
    }
    assert(map[999] == 999 && hashed[500] == 500 && deque[7] == 7 && text.size() == set.size());
    assert(*std::allocate_shared<int>(allocator<int>(), 5) == 5);
    assert(allocator<int>() == allocator<char>());
}

void use_pooled_classes()
{
    size_t before = live();
    Base *derived = new Derived;
    assert(live() - before == sizeof(Derived));
    delete derived;
    delete static_cast<Base *>(new Huge);
    delete new (std::nothrow) Base;
    for (size_t count = 0; count < 20; count++)
        delete[] new Base[count];
    alignas(Base) char place[sizeof(Base)];
    (new (place) Base)->~Base();
#ifdef __cpp_aligned_new
    Base *wide[] = {new WideDerived, new (std::nothrow) WideDerived};
    for (Base *each : wide) {
        assert(is_aligned(each, 128));
        delete each;
    }
#endif
    assert(throws<int>([] { delete new Base(true); }));
    assert(throws<int>([] { delete new (std::nothrow) Base(true); }));
    assert(throws<int>([] { delete[] new Failing[3]; }));
    assert(throws<int>([&] { new (place) Base(true); }));
}

void run_out()
{
    static int calls;
    volatile size_t count = SIZE_MAX / 4;
    assert(throws<std::bad_array_new_length>([&] { allocator<long>().allocate(count); }));
    std::set_new_handler([] {
        if (++calls % 2 == 0)
            std::set_new_handler(nullptr);
    });
    assert(throws<std::bad_alloc>([&] { allocator<char>().allocate(count); }) && calls == 2);
    assert(!Base::operator new(count, std::nothrow));
}

} // namespace

int main()
{
    size_t before = live();
    use_containers();
    use_pooled_classes();
    assert(live() == before);
    run_out();
}
