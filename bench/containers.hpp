// Each function fills a container, replaces its elements once, and destroys it, round after round.
#pragma once

#include "bench.h"

#include <list>
#include <map>
#include <memory>
#include <unordered_map>

template <class Allocator, class T>
using Rebound = typename std::allocator_traits<Allocator>::template rebind_alloc<T>;
using Entry = std::pair<const int, int>;

template <class Allocator>
using List = std::list<int, Rebound<Allocator, int>>;
template <class Allocator>
using Map = std::map<int, int, std::less<int>, Rebound<Allocator, Entry>>;
template <class Allocator>
using UnorderedMap =
    std::unordered_map<int, int, std::hash<int>, std::equal_to<int>, Rebound<Allocator, Entry>>;

template <class Allocator>
void exercise_list(const Allocator &allocator, size_t keys, size_t rounds)
{
    while (rounds--) {
        List<Allocator> list(allocator);
        for (size_t i = 0; i < keys; i++)
            list.push_back(static_cast<int>(i));
        for (size_t i = 0; i < keys; i++) {
            list.pop_front();
            list.push_back(static_cast<int>(i));
        }
        ESCAPE(&list);
    }
}

template <class Container, class Allocator>
void exercise_keyed(const Allocator &allocator, size_t keys, size_t rounds)
{
    for (uint64_t random = 1; rounds--;) {
        Container map(allocator);
        uint64_t replay = random;
        for (size_t i = 0; i < keys; i++)
            map.emplace(static_cast<int>(pick(&random, INT32_MAX)), 0);
        for (size_t i = 0; i < keys; i++) {
            map.erase(static_cast<int>(pick(&replay, INT32_MAX)));
            map.emplace(static_cast<int>(pick(&random, INT32_MAX)), 0);
        }
        ESCAPE(&map);
    }
}

template <class Allocator>
void exercise_map(const Allocator &allocator, size_t keys, size_t rounds)
{
    exercise_keyed<Map<Allocator>>(allocator, keys, rounds);
}

template <class Allocator>
void exercise_unordered_map(const Allocator &allocator, size_t keys, size_t rounds)
{
    exercise_keyed<UnorderedMap<Allocator>>(allocator, keys, rounds);
}
