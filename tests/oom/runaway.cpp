// Grows until bad_alloc, and then needs memory to say so. With an argument, a handler throws.
#include <dlfcn.h>
#include <iostream>
#include <map>
#include <sgipool.h>
#include <string>

namespace store
{
__attribute__((noinline)) static void hoard(std::map<long, std::string> &entries)
{
    for (long key = 0;; key++)
        entries[key] = std::string(60, 'x');
}
} // namespace store

int main(int argc, char **)
{
    auto set_handler = reinterpret_cast<decltype(&sgipool_set_oom_handler)>(
        dlsym(RTLD_DEFAULT, "sgipool_set_oom_handler"));
    if (argc > 1)
        set_handler([](size_t) -> int { throw "thrown by the handler"; });
    for (int round = 0; round < argc; round++) {
        std::map<long, std::string> entries;
        try {
            store::hoard(entries);
        } catch (const std::bad_alloc &error) {
            std::cerr << std::string(50000, ' ').substr(49999) << error.what() << '\n';
        } catch (const char *message) {
            std::cerr << message << '\n';
        }
    }
    return 1;
}
