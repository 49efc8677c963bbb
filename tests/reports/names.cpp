/* Leaks through stacks whose names are too long for a line. */
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define FRAME __attribute__((noinline))

namespace a_rather_long_namespace::with_internal_details
{
using Index = std::map<std::string, std::vector<std::string>>;

namespace
{
struct Keeper {
    Index index;

    FRAME void operator()(const std::string &key, const std::vector<std::string> &words) const
    {
        for (int i = 0; i < 20000; i++)
            (*new Index)[key] = words;
    }

    FRAME bool operator<(const std::string &key) const
    {
        (*this)(key, {});
        return index.empty();
    }
};
} // namespace

template <typename Kept>
FRAME std::size_t descend(int depth, const Kept &kept, const Index &index)
{
    return depth ? descend(depth - 1, kept, index) + 1 : kept < "key";
}

template <int Step>
struct Stage {
    FRAME static void go_left(), go_right();
};

template <int Step>
void Stage<Step>::go_left()
{
    if constexpr (Step)
        Stage<Step - 1>::go_right();
    else
        std::free(std::malloc(std::size_t{1} << 62));
}

template <int Step>
void Stage<Step>::go_right()
{
    go_left();
}
} // namespace a_rather_long_namespace::with_internal_details

int main()
{
    using namespace a_rather_long_namespace::with_internal_details;
    descend(2, Keeper{}, {});
    Stage<12>::go_left();
}
