/* sleeper SLEEP: how much is resident in `SLEEP 1`, halfway through? */
#include "bench.h"

#include <spawn.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
    char *words[] = {argv[argc - 1], "1", NULL}, path[64], line[256];
    pid_t child;
    if (posix_spawn(&child, words[0], NULL, NULL, words, environ) != 0)
        return 1;
    usleep(500000);
    snprintf(path, sizeof path, "/proc/%d/smaps_rollup", child);
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "Rss:", 4) == 0)
            printf("{\"resident_kib\": %ld}\n", strtol(line + 4, NULL, 10));
    fclose(file);
    return waitpid(child, NULL, 0) < 0;
}
