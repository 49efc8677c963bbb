/* The ELF file behind a mapping, with its separate debug file if one is installed. This allocates
 * nothing and takes no lock. A file that is missing or damaged just yields no names. */
#pragma once

#include "stacks/address_list.h"
#include "stacks/mappings.h"

#include <elf.h>
#include <limits.h>

struct elf_file {
    int fd; /* -1: none */
    Elf64_Ehdr header;
    Elf64_Shdr strings; /* of the symbols */
    char build_id[129]; /* in hexadecimal */
};

struct binary {
    struct elf_file own, debug;
    const char *path;
    uint64_t shift; /* an address less this is the one that symbols, and addr2line, use */
    char other_path[PATH_MAX];
    Elf64_Sym symbols[1024];
};

void binary_open(struct binary *binary, const struct mapping *mapping);
void binary_close(struct binary *binary);

/* Finds the function that each place lies inside. The nearest one would often be wrong. */
void binary_match(struct binary *binary, struct address_list places);
/* Then gives the function's name, or "file+0xoffset". */
void binary_name(const struct binary *binary, const struct call_address *place, char *name,
                 size_t size);

/* The file that holds the debug information, or -1. */
int binary_dwarf_fd(const struct binary *binary);
