// Replaces only the two base forms, with blocks that no other delete could take.
#include <new>
#include <stdlib.h>

extern "C" {
int replaced_calls;
}

void *operator new(size_t size)
{
    replaced_calls++;
    return static_cast<char *>(malloc(size + 32)) + 16;
}

void operator delete(void *block) noexcept
{
    replaced_calls++;
    free(static_cast<char *>(block) - 16);
}
