#include "report/symbols.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job {
    struct frames *frames;
    struct symbols_scratch *scratch;
    size_t wanted_count;
    int fd;
    Elf64_Ehdr header;
};

struct frame *symbols_frame(struct frames *frames, uintptr_t address)
{
    struct frame *frame = frames->at;
    while (frame < frames->at + frames->count && frame->address != address)
        frame++;
    if (frame == frames->at + frames->count) {
        frames->count++;
        frame->address = address;
        frame->name[0] = '\0';
    }
    return frame;
}

/* Turns an offset in the file into the address that its symbols, and addr2line, use. */
static uint64_t place_of(const struct job *job, uint64_t offset)
{
    Elf64_Phdr segment;
    for (size_t i = 0; i < job->header.e_phnum; i++)
        if (file_read_at(job->fd, &segment, sizeof segment,
                         job->header.e_phoff + i * sizeof segment) &&
            segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
            return segment.p_vaddr + offset - segment.p_offset;
    return offset;
}

static bool read_section(const struct job *job, size_t index, Elf64_Shdr *section)
{
    return file_read_at(job->fd, section, sizeof *section,
                        job->header.e_shoff + index * sizeof *section);
}

static bool find_section(const struct job *job, uint32_t type, Elf64_Shdr *section)
{
    for (size_t i = 0; i < job->header.e_shnum; i++)
        if (read_section(job, i, section) && section->sh_type == type)
            return true;
    return false;
}

static void match_symbol(struct job *job, const Elf64_Sym *symbol, const Elf64_Shdr *strings)
{
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
        symbol->st_name >= strings->sh_size)
        return;
    for (size_t i = 0; i < job->wanted_count; i++) {
        struct wanted *wanted = &job->scratch->wanted[i];
        /* A return address may lie just past a function that ends in a call. */
        if (wanted->place - 1 - symbol->st_value >= symbol->st_size)
            continue;
        char *name = wanted->frame->name;
        size_t length =
            min_size(sizeof wanted->frame->name - 1, strings->sh_size - symbol->st_name);
        if (file_read_at(job->fd, name, length, strings->sh_offset + symbol->st_name))
            name[length] = '\0';
        job->scratch->wanted[i--] = job->scratch->wanted[--job->wanted_count];
    }
}

static void match_symbols(struct job *job)
{
    Elf64_Shdr table, strings;
    if ((!find_section(job, SHT_SYMTAB, &table) && !find_section(job, SHT_DYNSYM, &table)) ||
        !read_section(job, table.sh_link, &strings))
        return;
    Elf64_Sym *symbols = job->scratch->symbols;
    for (size_t done = 0, size; job->wanted_count && done < table.sh_size; done += size) {
        size = min_size(sizeof job->scratch->symbols, table.sh_size - done);
        if (!file_read_at(job->fd, symbols, size, table.sh_offset + done))
            return;
        for (size_t i = 0; i < size / sizeof *symbols; i++)
            match_symbol(job, &symbols[i], &strings);
    }
}

/* A line of maps is "start-end access offset device inode path". A file that has been replaced
 * shows as "path (deleted)", which does not open. */
static void visit_mapping(char *line, void *context)
{
    struct job *job = context;
    const char *path = strchr(line, '/');
    uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
    if (!path || strncmp(line + 3, "x", 1) != 0)
        return;
    uint64_t offset = strtoul(line + strlen(" r-xp"), NULL, 16);
    job->wanted_count = 0;
    for (struct frame *frame = job->frames->at; frame < job->frames->at + job->frames->count;
         frame++)
        if (!frame->name[0] && frame->address > start && frame->address <= end)
            job->scratch->wanted[job->wanted_count++].frame = frame;
    if (!job->wanted_count)
        return;

    job->fd = file_open(path, O_RDONLY | O_NONBLOCK);
    if (!file_read_at(job->fd, &job->header, sizeof job->header, 0) ||
        memcmp(job->header.e_ident, ELFMAG, SELFMAG) != 0)
        job->header = (Elf64_Ehdr){0};
    for (size_t i = 0; i < job->wanted_count; i++) {
        struct wanted *wanted = &job->scratch->wanted[i];
        wanted->place = place_of(job, wanted->frame->address - start + offset);
        snprintf(wanted->frame->name, sizeof wanted->frame->name, "%.255s+0x%zx", basename(path),
                 (size_t)wanted->place);
    }
    match_symbols(job);
    if (job->fd >= 0)
        file_close(job->fd);
}

void symbols_name(struct frames *frames, struct symbols_scratch *scratch)
{
    struct job job = {.frames = frames, .scratch = scratch};
    file_each_line("/proc/self/maps", scratch->line, sizeof scratch->line, visit_mapping, &job);
    for (struct frame *frame = frames->at; frame < frames->at + frames->count; frame++)
        if (!frame->name[0])
            snprintf(frame->name, sizeof frame->name, "0x%zx", frame->address);
}
