#include "stacks/runtime.h"

#include "base/compiler.h"

#include <string.h>

static const struct runtime runtimes[] = {
    {"python", "libpython",
     "To see Python's functions in stacks, start Python 3.12 or later with -X perf or "
     "PYTHONPERFSUPPORT=1.",
     "set PYTHONMALLOC=malloc to see Python's small objects here", "Py",
     "The top stack holds Python's own objects: for the line, set PYTHONTRACEMALLOC=10 and compare "
     "tracemalloc snapshots."},
    {"node", "libnode",
     "To see JavaScript's functions in stacks, start node with --perf-basic-prof "
     "--interpreted-frames-native-stack.",
     "for V8's heap, use node --heapsnapshot-signal", NULL, NULL},
    {"java", "libjvm",
     "To see Java's methods in stacks, start java with -XX:+PreserveFramePointer, and run "
     "jcmd PID Compiler.perfmap before each report.",
     "for the JVM's heap, use jcmd PID GC.class_histogram", NULL, NULL},
    {"ruby", "libruby", "Ruby has no flag that puts its methods in stacks.",
     "for Ruby's heap, use ObjectSpace.dump_all", "ruby_",
     "The top stack holds Ruby's own objects: for the line, use "
     "ObjectSpace.trace_object_allocations."},
};

/* A version may follow the name, and then ".so" or " (deleted)". */
static bool is_named(const char *file, const char *name)
{
    if (strncmp(file, name, strlen(name)) != 0)
        return false;
    const char *version = file + strlen(name), *rest = version + strspn(version, "0123456789.-");
    return !*rest || *rest == ' ' || (rest > version && strstr(version, ".so"));
}

const struct runtime *runtime_of(const char *path)
{
    const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
    for (const struct runtime *runtime = runtimes; runtime < runtimes + COUNT_OF(runtimes);
         runtime++)
        if (is_named(file, runtime->program) || is_named(file, runtime->library))
            return runtime;
    return NULL;
}
