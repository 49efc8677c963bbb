// maps KEYS ROUNDS: how fast are C++ maps of strings, filled, partly replaced and destroyed?
#include "bench.h"

#include <map>
#include <string>
#include <unordered_map>

template <class Map>
static void exercise(size_t keys, uint64_t *random)
{
    auto key = [&] { return "customer/account/" + std::to_string(pick(random, 2 * keys)); };
    Map map;
    for (size_t i = 0; i < 2 * keys; i++) {
        if (i >= keys)
            map.erase(key());
        std::string value(16 + pick(random, 96), 'x');
        map[key()] = std::move(value);
    }
    ESCAPE(&map);
}

int main(int, char **argv)
{
    size_t keys = argument(argv, 1), rounds = argument(argv, 2);
    uint64_t random = 1;
    double start = now();
    while (rounds--) {
        exercise<std::map<std::string, std::string>>(keys, &random);
        exercise<std::unordered_map<std::string, std::string>>(keys, &random);
    }
    return report_time(start);
}
