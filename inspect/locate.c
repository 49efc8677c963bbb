#include "locate.h"

#include "sgipool.h"

#include "report/mailbox.h"

#include <elf.h>
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SEGMENTS = 64 };

struct find {
    uintptr_t mailbox;
    uint32_t type;
    char version[24];
    bool has_our_name; /* releases before 0.3.0 have no note */
};

static void search_notes(const struct target *target, uintptr_t start, const Elf64_Phdr *segment,
                         struct find *find)
{
    struct {
        Elf64_Nhdr header;
        char owner[sizeof MAILBOX_OWNER];
        int32_t distance;
    } note;
    size_t unit = segment->p_align == 8 ? 8 : 4, size = min_size(segment->p_memsz, 64 * KIB);
    for (size_t at = 0;
         at + sizeof note <= size && target_read(target, start + at, &note, sizeof note);
         at += round_up(sizeof note.header + note.header.n_namesz, unit) +
               round_up(note.header.n_descsz, unit)) {
        if (note.header.n_namesz != sizeof note.owner ||
            memcmp(note.owner, MAILBOX_OWNER, sizeof note.owner) != 0)
            continue;
        uintptr_t end = start + at + sizeof note;
        find->mailbox = end - sizeof note.distance + (uintptr_t)note.distance;
        find->type = note.header.n_type;
        target_read(target, end, find->version, sizeof find->version - 1);
        find->version[strspn(find->version, "0123456789.")] = '\0';
    }
}

static void search_file(const struct target *target, uintptr_t start, struct find *find)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (!target_read(target, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MOST_SEGMENTS ||
        !target_read(target, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return;
    const Elf64_Phdr *end = segments + header.e_phnum;
    uintptr_t bias = start;
    for (const Elf64_Phdr *segment = segments; segment < end; segment++)
        if (segment->p_type == PT_LOAD && !segment->p_offset)
            bias = start - segment->p_vaddr;
    for (const Elf64_Phdr *segment = segments; segment < end; segment++)
        if (segment->p_type == PT_NOTE)
            search_notes(target, bias + segment->p_vaddr, segment, find);
}

/* Only files with code are read: another may be a device. The last find wins, which puts the shared
 * library before a copy that is linked into the program. */
static struct find search_mappings(const struct target *target)
{
    struct find find = {0};
    FILE *maps = target_open_maps(target);
    uintptr_t file_start = 0;
    char *line = NULL;
    uint64_t file = 0;
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        uintptr_t start;
        uint64_t offset, inode;
        char access[5];
        if (sscanf(line, "%" SCNxPTR "-%*s %4s %" SCNx64 " %*s %" SCNu64, &start, access, &offset,
                   &inode) != 4 ||
            !inode || access[3] != 'p')
            continue;
        if (!offset) {
            file_start = start;
            file = inode;
        }
        if (access[2] == 'x' && inode == file) {
            search_file(target, file_start, &find);
            find.has_our_name |= strstr(line, "/libsgipool.so") != NULL;
        }
    }
    free(line);
    fclose(maps);
    return find;
}

uintptr_t locate_mailbox(const struct target *target)
{
    struct find find = search_mappings(target);
    if (!find.mailbox && find.has_our_name)
        errx(1,
             "process %d has a libsgipool from before 0.3.0, which takes no requests: restart it "
             "with version " SGIPOOL_VERSION,
             target->pid);
    if (!find.mailbox)
        errx(1,
             "process %d has not loaded libsgipool: restart it with LD_PRELOAD=libsgipool.so, or, "
             "if it only starts the program, give the pid of its child",
             target->pid);
    if (find.type != MAILBOX_NOTE_TYPE)
        errx(1,
             "process %d has libsgipool %s, and this tool is of " SGIPOOL_VERSION
             ": use the sgipool-inspect that came with that library",
             target->pid, find.version);
    return find.mailbox;
}
