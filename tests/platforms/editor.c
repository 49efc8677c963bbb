/* Edits a symbol table that shares a segment with code, as libc's does on aarch64 and on older
 * x86-64 systems. Argument: the library built from edited.c. */
#include "base/object.h"
#undef KIB
#undef MIB

#include "check.h"

#include <dlfcn.h>
#include <sys/prctl.h>

static int other_answer(void)
{
    return 2;
}

static void *library;
static int (*answer)(void);

static void load(void)
{
    library = dlopen(arguments[0], RTLD_NOW);
    CHECK(library);
    answer = dlsym(library, "answer");
    CHECK(answer);
}

static bool redefine(void)
{
    struct object object = object_at(answer);
    bool done = object_redefine(&object, &(struct definition){"answer", other_answer, false}, 1);
    CHECK(dlsym(library, "answer") == (done ? other_answer : answer));
    CHECK(answer() == 1);
    return done;
}

/* What systemd's MemoryDenyWriteExecute asks of Linux 6.3 and later. */
static void deny_write_execute(void)
{
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) != 0)
        exit(77);
}

static void print_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[PATH_MAX + 100]; fgets(line, sizeof line, maps);)
        if (strstr(line, arguments[0]))
            fputs(line, stdout);
    fclose(maps);
}

SCENARIO(freely)
{
    load();
    CHECK(redefine());
    print_mappings();
}

SCENARIO(when_denied)
{
    load();
    deny_write_execute();
    puts(redefine() ? "edited" : "left alone");
    print_mappings();
}

SCENARIO(then_call_the_middle_of_a_function)
{
    load();
    CHECK(redefine());
    puts("edited");
    fflush(stdout);
    ((void (*)(void))((uint32_t *)answer + 1))();
}
