// To gcc, a destroyed object is uninitialised memory, and the inlined free reads it.
#include <set>
#include <sgipool.hpp>

struct Pooled {
    SGIPOOL_POOLED(Pooled);
    virtual ~Pooled() = default;
    long numbers[3] = {};
};

void destroy_by_hand(Pooled *object)
{
    object->Pooled::~Pooled();
    sgipool_free(object, sizeof *object);
}

int main()
{
    std::set<int, std::less<int>, sgipool::allocator<int>> squares;
    for (int number = -9; number < 10; number++)
        squares.insert(number * number);
    delete new Pooled;
    destroy_by_hand(new Pooled);
    return squares.size() != 10;
}
