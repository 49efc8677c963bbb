/* owner: prints the library that malloc comes from. musl's loader has no LD_DEBUG to ask. */
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
    Dl_info found;
    return !dladdr(dlsym(RTLD_DEFAULT, "malloc"), &found) || puts(found.dli_fname) < 0;
}
