/* A program that imports neither dlopen nor dlsym, like most of those that a shell script runs. */
#include "check.h"

#include <nss.h>
#include <pwd.h>

/* libc loads libnss_module.so.2, which ends the process. */
SCENARIO(looks_a_user_up)
{
    CHECK(__nss_configure_lookup("passwd", "module") == 0);
    getpwuid(0);
    CHECK(!"the module ran");
}

SCENARIO(prints_its_mappings)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    for (int letter; (letter = getc(file)) != EOF;)
        putchar(letter);
}
