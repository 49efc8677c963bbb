// containers KEYS ROUNDS: how fast are the C++ node containers with std::allocator?
#include "containers.hpp"

int main(int, char **argv)
{
    size_t keys = argument(argv, 1), rounds = argument(argv, 2);
    std::allocator<char> allocator;
    double start = now();
    exercise_list(allocator, keys, rounds);
    exercise_map(allocator, keys, rounds);
    exercise_unordered_map(allocator, keys, rounds);
    return report_time(start);
}
