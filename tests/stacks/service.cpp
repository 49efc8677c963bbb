// A large innocent table, and a leak through inlined code. SIGUSR2 asks for a profile.
#include <csignal>
#include <map>
#include <string>
#include <vector>

namespace shop
{
using Orders = std::map<std::string, std::vector<std::string>>;

std::vector<std::vector<char>> table, history;

__attribute__((noinline)) void load_table()
{
    table.emplace_back(64 << 20);
}

__attribute__((always_inline)) inline void remember(size_t size)
{
    history.emplace_back(size); // the guilty line
}

template <typename Key>
__attribute__((noinline)) void serve(const Orders &orders, Key)
{
    remember((16 << 20) + orders.size()); // its caller
}
} // namespace shop

int main()
{
    shop::load_table();
    std::raise(SIGUSR2);
    shop::serve(shop::Orders(), shop::Orders());
    std::raise(SIGUSR2);
}
