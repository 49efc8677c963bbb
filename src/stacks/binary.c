#include "stacks/binary.h"

#include "base/crc32.h"
#include "base/file.h"
#include "base/syscall.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define DEBUG_FOLDER "/usr/lib/debug"
#define PROGRAM_FILE "/proc/thread-self/exe"

static bool read_section(const struct elf_file *file, size_t index, Elf64_Shdr *section)
{
    return file_read_at(file->fd, section, sizeof *section,
                        file->header.e_shoff + index * sizeof *section);
}

/* Reads what fits, as a string. */
static bool read_string(const struct elf_file *file, const Elf64_Shdr *section, size_t offset,
                        char *string, size_t size)
{
    size_t length = min_size(size - 1, excess(section->sh_size, offset));
    string[length] = '\0';
    return length && file_read_at(file->fd, string, length, section->sh_offset + offset);
}

static bool find_section(const struct elf_file *file, const char *name, Elf64_Shdr *section)
{
    Elf64_Shdr names;
    char found[24];
    if (!read_section(file, file->header.e_shstrndx, &names))
        return false;
    for (size_t i = 0; i < file->header.e_shnum && read_section(file, i, section); i++)
        if (section->sh_type != SHT_NOBITS &&
            read_string(file, &names, section->sh_name, found, sizeof found) &&
            strcmp(found, name) == 0)
            return true;
    return false;
}

static void read_build_id(struct elf_file *file)
{
    Elf64_Shdr note;
    uint8_t id[sizeof file->build_id / 2];
    const size_t lead = sizeof(Elf64_Nhdr) + sizeof ELF_NOTE_GNU;
    if (!find_section(file, ".note.gnu.build-id", &note) || note.sh_size - lead > sizeof id ||
        !file_read_at(file->fd, id, note.sh_size - lead, note.sh_offset + lead))
        return;
    for (size_t i = 0; i < note.sh_size - lead; i++)
        snprintf(file->build_id + 2 * i, sizeof "ff", "%02x", id[i]);
}

static void close_file(struct elf_file *file)
{
    if (file->fd >= 0)
        file_close(file->fd);
    *file = (struct elf_file){.fd = -1};
}

static bool open_file(struct elf_file *file, const char *path)
{
    *file = (struct elf_file){.fd = file_open(path, O_RDONLY | O_NONBLOCK)};
    if (file_read_at(file->fd, &file->header, sizeof file->header, 0) &&
        memcmp(file->header.e_ident, ELFMAG, SELFMAG) == 0)
        read_build_id(file);
    else
        close_file(file);
    return file->fd >= 0;
}

/* The program's own file can be read even after an upgrade has replaced it. */
static bool is_the_program(struct binary *binary)
{
    long length = os_syscall(SYS_readlinkat, AT_FDCWD, PROGRAM_FILE, binary->other_path,
                             sizeof binary->other_path - 1);
    binary->other_path[length > 0 ? length : 0] = '\0';
    return strcmp(binary->other_path, binary->path) == 0;
}

static uint32_t checksum_of_debug_file(struct binary *binary)
{
    uint32_t crc = 0;
    for (size_t got; (got = file_read(binary->debug.fd, binary->symbols, sizeof binary->symbols));)
        crc = crc32_add(crc, binary->symbols, got);
    return crc;
}

/* Another build's debug file would give wrong names. */
static bool try_debug_file(struct binary *binary, uint32_t crc)
{
    if (open_file(&binary->debug, binary->other_path) &&
        (binary->own.build_id[0] ? strcmp(binary->own.build_id, binary->debug.build_id) == 0
                                 : checksum_of_debug_file(binary) == crc))
        return true;
    close_file(&binary->debug);
    return false;
}

/* The places are gdb's. The link is a file's name and, in its last four bytes, a checksum. */
static void open_debug_file(struct binary *binary)
{
    static const struct {
        const char *before, *after;
    } around_folder[] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    const struct elf_file *own = &binary->own;
    snprintf(binary->other_path, sizeof binary->other_path, DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
             own->build_id, own->build_id + 2);
    if (own->build_id[0] && try_debug_file(binary, 0))
        return;
    Elf64_Shdr link;
    char name[NAME_MAX + 1];
    uint32_t crc;
    if (!find_section(own, ".gnu_debuglink", &link) ||
        !read_string(own, &link, 0, name, sizeof name) ||
        !file_read_at(own->fd, &crc, sizeof crc, link.sh_offset + link.sh_size - sizeof crc))
        return;
    for (size_t i = 0; i < COUNT_OF(around_folder); i++) {
        snprintf(binary->other_path, sizeof binary->other_path, "%s%.*s%s%s",
                 around_folder[i].before, (int)(basename(binary->path) - binary->path),
                 binary->path, around_folder[i].after, name);
        if (strcmp(binary->other_path, binary->path) != 0 && try_debug_file(binary, crc))
            return;
    }
}

static uint64_t shift_of(const struct elf_file *file, const struct mapping *mapping)
{
    uint64_t file_start = mapping->start - mapping->offset;
    Elf64_Phdr segment;
    for (size_t i = 0; i < file->header.e_phnum; i++)
        if (file_read_at(file->fd, &segment, sizeof segment,
                         file->header.e_phoff + i * sizeof segment) &&
            segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            mapping->offset < segment.p_offset + segment.p_filesz &&
            segment.p_offset < mapping->end - file_start)
            return file_start + segment.p_offset - segment.p_vaddr;
    return file_start;
}

void binary_open(struct binary *binary, const struct mapping *mapping)
{
    binary->own = binary->debug = (struct elf_file){.fd = -1};
    binary->path = mapping->path;
    if (!mapping->is_stale && (open_file(&binary->own, mapping->path) ||
                               (is_the_program(binary) && open_file(&binary->own, PROGRAM_FILE))))
        open_debug_file(binary);
    binary->shift = shift_of(&binary->own, mapping);
}

void binary_close(struct binary *binary)
{
    close_file(&binary->own);
    close_file(&binary->debug);
}

static void match_symbol(const Elf64_Sym *symbol, uint64_t shift, bool is_in_debug_file,
                         struct address_list places)
{
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
        return;
    uint64_t start = symbol->st_value + shift;
    places = address_list_between(places, start, start + symbol->st_size);
    for (struct call_address *place = places.at; place < places.at + places.count; place++)
        if (!place->name) {
            place->name = symbol->st_name;
            place->is_in_debug_file = is_in_debug_file;
        }
}

static void match_file(struct binary *binary, struct elf_file *file, struct address_list places)
{
    Elf64_Shdr table;
    if ((!find_section(file, ".symtab", &table) && !find_section(file, ".dynsym", &table)) ||
        !read_section(file, table.sh_link, &file->strings))
        return;
    for (size_t done = 0, size; done < table.sh_size; done += size) {
        size = min_size(sizeof binary->symbols, table.sh_size - done);
        if (!file_read_at(file->fd, binary->symbols, size, table.sh_offset + done))
            return;
        for (size_t i = 0; i < size / sizeof *binary->symbols; i++)
            match_symbol(&binary->symbols[i], binary->shift, file == &binary->debug, places);
    }
}

/* The file's own symbols come first: a debug file also lists every internal alias. */
void binary_match(struct binary *binary, struct address_list places)
{
    match_file(binary, &binary->own, places);
    match_file(binary, &binary->debug, places);
}

void binary_name(const struct binary *binary, const struct call_address *place, char *name,
                 size_t size)
{
    const struct elf_file *file = place->is_in_debug_file ? &binary->debug : &binary->own;
    if (!place->name || !read_string(file, &file->strings, place->name, name, size) || !name[0])
        snprintf(name, size, "%.100s+0x%zx", basename(binary->path),
                 (size_t)(place->address + 1 - binary->shift));
}

int binary_dwarf_fd(const struct binary *binary)
{
    Elf64_Shdr section;
    return find_section(&binary->own, ".debug_info", &section) ? binary->own.fd : binary->debug.fd;
}
