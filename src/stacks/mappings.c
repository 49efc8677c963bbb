#include "stacks/mappings.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static bool is_unloaded[MODULE_TAGS] BULKY;

struct visitor {
    mapping_visitor *visit;
    void *context;
};

/* /proc/self is empty once the main thread has gone, but it is the one that emulators translate. */
const char *mappings_file(void)
{
    char start[2];
    bool is_there = file_read_string("/proc/self/maps", start, sizeof start) && start[0];
    return is_there ? "/proc/self/maps" : "/proc/thread-self/maps";
}

void mappings_survey(void)
{
    for (const struct module *module = module_first(); module; module = module->next)
        is_unloaded[module->tag >> MODULE_TAG_SHIFT] = !module_is_loaded(module);
}

uintptr_t mappings_resolve(uintptr_t address)
{
    size_t number = address >> MODULE_TAG_SHIFT;
    bool keeps_tag = number < MODULE_TAGS ? is_unloaded[number] : !module_is_generated(address);
    return keeps_tag ? address : address & ~MODULE_TAG_MASK;
}

void mappings_each_unloaded(mapping_visitor *visit, void *context)
{
    for (const struct module *module = module_first(); module; module = module->next) {
        if (!is_unloaded[module->tag >> MODULE_TAG_SHIFT])
            continue;
        int fd = file_open(module->path, O_RDONLY | O_NONBLOCK);
        size_t lead = module->start % PROBE_PAGE; /* readers of profiles expect whole pages */
        struct mapping mapping = {
            module->tag | (module->start - lead), module->tag | round_up(module->end, PROBE_PAGE),
            module->offset - lead, module->path, !module_matches_file(module, fd)};
        if (fd >= 0)
            file_close(fd);
        visit(&mapping, context);
    }
}

/* A line is "start-end access offset device inode path". A file that has been replaced shows as
 * "path (deleted)", which does not open. */
static void visit_line(char *line, void *context)
{
    const struct visitor *visitor = context;
    struct mapping mapping = {.path = strchr(line, '/')};
    mapping.start = strtoul(line, &line, 16);
    mapping.end = strtoul(line + 1, &line, 16);
    if (!mapping.path || line[strlen(" r-")] != 'x')
        return;
    mapping.offset = strtoul(line + strlen(" r-xp"), NULL, 16);
    visitor->visit(&mapping, visitor->context);
}

void mappings_each(char *buffer, size_t size, mapping_visitor *visit, void *context)
{
    file_each_line(mappings_file(), buffer, size, visit_line, &(struct visitor){visit, context});
    mappings_each_unloaded(visit, context);
}
