/* A plugin that trades blocks with libc and with its host. */
#include <stdlib.h>
#include <string.h>

int plugin_run(void);

int plugin_run(void)
{
    for (int i = 0; i < 1000; i++) {
        char *copy = realloc(strdup("made by libc for the plugin"), 60 + i % 100);
        int intact = copy[0] == 'm';
        free(copy);
        if (!intact)
            return 1;
    }
    return 0;
}
