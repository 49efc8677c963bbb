// api WORK SIZE ROUNDS: how fast is the inlined API beside other allocators for nodes?
// $WAY is std, pmr, sgi or sgipool. WORK is pair, list, map or unordered_map. For a container it
// also measures the resident bytes that a node takes.
#include "containers.hpp"

#include <sgipool.hpp>

#include <ext/pool_allocator.h>
#include <memory_resource>
#include <string>

template <class Container, class Allocator, class Add>
static double node_bytes(const Allocator &allocator, Add add)
{
    const int nodes = 2000000;
    double before = resident_bytes();
    Container container(allocator);
    for (int key = 0; key < nodes; key++)
        add(container, key);
    return (resident_bytes() - before) / nodes;
}

template <class Allocator>
static int run(const Allocator &allocator, const std::string &work, size_t keys, size_t rounds)
{
    auto push = [](auto &list, int key) { list.push_back(key); };
    auto insert = [](auto &map, int key) { map.emplace(key, key); };
    double start = now(), seconds, bytes;
    if (work == "list") {
        exercise_list(allocator, keys, rounds);
        seconds = now() - start;
        bytes = node_bytes<List<Allocator>>(allocator, push);
    } else if (work == "map") {
        exercise_map(allocator, keys, rounds);
        seconds = now() - start;
        bytes = node_bytes<Map<Allocator>>(allocator, insert);
    } else {
        exercise_unordered_map(allocator, keys, rounds);
        seconds = now() - start;
        bytes = node_bytes<UnorderedMap<Allocator>>(allocator, insert);
    }
    return printf("{\"seconds\": %.6f, \"node_bytes\": %.1f}\n", seconds, bytes) < 0;
}

int main(int, char **argv)
{
    size_t rounds = argument(argv, 3), size = argument(argv, 2);
    const char *way = getenv("WAY");
    std::string allocator = way ? way : "std", work = argv[1];
    if (work == "pair") {
        const size_t node = 64; // known when compiling, as a node's size is
        double start = now();
        if (allocator == "sgipool")
            while (rounds--)
                sgipool_free(use(sgipool_alloc(node)), node);
        else
            while (rounds--)
                free(use(malloc(node)));
        return report_time(start);
    }
    std::pmr::unsynchronized_pool_resource resource;
    if (allocator == "pmr")
        return run(std::pmr::polymorphic_allocator<char>(&resource), work, size, rounds);
    if (allocator == "sgi")
        return run(__gnu_cxx::__pool_alloc<char>(), work, size, rounds);
    if (allocator == "sgipool")
        return run(sgipool::allocator<char>(), work, size, rounds);
    return run(std::allocator<char>(), work, size, rounds);
}
