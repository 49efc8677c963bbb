#include "stacks/module.h"

#include "base/file.h"
#include "base/syscall.h"
#include "libc/libc.h"
#include "stacks/table_memory.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

enum { MOST_LIBRARIES = 8192, FOLDER_SIZE = 512 };

/* A file's first KiB holds the sizes of its segments and, as a rule, its build id. The ELF header
 * is left out, since strip changes it. */
enum { FINGERPRINT_START = sizeof(Elf64_Ehdr), FINGERPRINT_END = 1024, FINGERPRINT_PIECE = 160 };

static struct module *modules;
static size_t tag_count;

/* An entry of the loader's list. */
struct library {
    uintptr_t bias, name;
    bool is_program, may_vanish;
};

/* Reads from the file if there is one, else from memory. 0 if it cannot. */
static NOINLINE uint64_t fingerprint(int fd, uintptr_t header)
{
    uint64_t hash = 1, words[FINGERPRINT_PIECE / sizeof(uint64_t)];
    for (size_t at = FINGERPRINT_START; at < FINGERPRINT_END; at += sizeof words) {
        if (fd < 0 ? !probe_copy(words, header + at, sizeof words, true)
                   : !file_read_at(fd, words, sizeof words, at))
            return 0;
        for (size_t i = 0; i < COUNT_OF(words); i++)
            hash = scramble(hash ^ words[i]);
    }
    return hash;
}

bool module_is_loaded(const struct module *module)
{
    return probe_matches(module->mark_address, module->mark, module->mark_size);
}

bool module_matches_file(const struct module *module, int fd)
{
    return fd >= 0 && fingerprint(fd, 0) == module->fingerprint;
}

/* Finds the library that starts nearest below the address. Those up to the loader's own entry
 * came with the program and stay. A later entry may be freed under us and lead anywhere, and its
 * library is left alone unless the address lies before its dynamic section, as code does.
 * _dl_find_object could replace this function alone, and musl and glibc before 2.35 lack it. */
static void find_library(uintptr_t address, struct library *found)
{
    *found = (struct library){.is_program = true};
    const struct r_debug *loader = libc_loader_state();
    const struct link_map *first = loader ? loader->r_map : NULL, *at = first;
    bool may_vanish = false;
    for (size_t count = 0; at && count < MOST_LIBRARIES; count++) {
        struct link_map entry;
        if (!may_vanish)
            entry = *at;
        else if (!probe_copy(&entry, (uintptr_t)at, sizeof entry, true))
            return;
        if (entry.l_addr <= address && (at == first || entry.l_addr > found->bias) &&
            (!may_vanish || address < (uintptr_t)entry.l_ld))
            *found =
                (struct library){entry.l_addr, (uintptr_t)entry.l_name, at == first, may_vanish};
        may_vanish |= !loader->r_ldbase || entry.l_addr == loader->r_ldbase;
        at = entry.l_next;
    }
}

static void find_build_id(struct module *module, uintptr_t at, size_t size)
{
    struct {
        Elf64_Nhdr header;
        char owner[4];
        uint32_t start;
    } note;
    for (uintptr_t end = at + size; at < end && probe_copy(&note, at, sizeof note, true);
         at +=
         sizeof note.header + round_up(note.header.n_namesz, 4) + round_up(note.header.n_descsz, 4))
        if (note.header.n_type == NT_GNU_BUILD_ID && note.start &&
            memcmp(note.owner, ELF_NOTE_GNU, sizeof note.owner) == 0) {
            module->mark_address = at + offsetof(__typeof__(note), start);
            module->mark_size = sizeof note.start;
        }
}

static size_t find_segments(const struct library *library, uintptr_t *segments)
{
    if (library->is_program) {
        *segments = getauxval(AT_PHDR);
        return getauxval(AT_PHNUM);
    }
    Elf64_Ehdr header;
    if (!probe_copy(&header, library->bias, sizeof header, library->may_vanish) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    *segments = library->bias + header.e_phoff;
    return header.e_phnum;
}

static bool read_segments(const struct library *library, uintptr_t address, struct module *module)
{
    uintptr_t at = 0;
    Elf64_Phdr segment;
    for (size_t left = find_segments(library, &at); left; left--, at += sizeof segment) {
        if (!probe_copy(&segment, at, sizeof segment, library->may_vanish))
            return false;
        uintptr_t start = library->bias + segment.p_vaddr;
        if (segment.p_type == PT_GNU_EH_FRAME)
            module->unwind_index = start;
        if (segment.p_type == PT_NOTE && library->may_vanish)
            find_build_id(module, start, segment.p_memsz);
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            address - start < segment.p_memsz) {
            module->start = start;
            module->end = start + segment.p_memsz;
            module->offset = segment.p_offset;
        }
    }
    return module->end;
}

/* 0 if it cannot be read. */
static size_t length_of(uintptr_t string)
{
    char piece[64];
    for (size_t done = 0, size; done < PATH_MAX; done += size) {
        size = probe_clip(string + done, sizeof piece);
        if (!probe_copy(piece, string + done, size, true))
            break;
        if (strnlen(piece, size) < size)
            return done + strlen(piece);
    }
    return 0;
}

/* The loader forgets the name at dlclose, and the program may change its folder. */
static struct module *allocate_with_copies(const struct module *draft, uintptr_t name)
{
    size_t length = length_of(name);
    char first = '/';
    probe_copy(&first, name, 1, true);
    size_t room = first == '/' ? 0 : FOLDER_SIZE;
    struct module *module =
        table_memory_alloc(sizeof *module + room + length + 1 + draft->mark_size);
    if (!module)
        return NULL;
    *module = *draft;
    module->mark = module->path + room + length + 1;
    if (!probe_copy(module->mark, module->mark_address, module->mark_size, true))
        return NULL;
    long used = room ? os_syscall(SYS_getcwd, module->path, room) : 0;
    if (used > 0)
        module->path[used - 1] = '/';
    probe_copy(module->path + (used > 0 ? used : 0), name, length, true);
    return module;
}

static struct module *discover(uintptr_t address)
{
    struct library library;
    struct module draft = {0}, *module;
    find_library(address, &library);
    if (!read_segments(&library, address, &draft))
        return NULL;
    if (library.may_vanish) {
        if (!draft.mark_size) {
            draft.mark_address = library.bias + FINGERPRINT_START;
            draft.mark_size = FINGERPRINT_END - FINGERPRINT_START;
        }
        draft.fingerprint = fingerprint(-1, library.bias);
        size_t number = draft.fingerprint ? ATOMIC_ADD(tag_count, 1) : MODULE_TAGS;
        if (number >= MODULE_TAGS)
            return NULL;
        draft.tag = number << MODULE_TAG_SHIFT;
        module = allocate_with_copies(&draft, library.name);
    } else if ((module = table_memory_alloc(sizeof *module))) {
        *module = draft;
    }
    /* dlclose unmaps a library before it frees the name, so this shows that the copies are good. */
    if (!module || (module->tag && fingerprint(-1, library.bias) != module->fingerprint))
        return NULL;
    PREPEND(modules, module) {}
    return module;
}

/* Two threads may add the same module at once, which does no harm. */
const struct module *module_at(uintptr_t address)
{
    for (const struct module *module = module_first(); module; module = module->next)
        if (address >= module->start && address < module->end && module_is_loaded(module))
            return module;
    return discover(address);
}

const struct module *module_first(void)
{
    return FIRST(modules);
}
