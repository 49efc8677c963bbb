/* Files, lines and inlined calls, by way of elfutils' libdw. For use in a helper only. */
#pragma once

#include "stacks/address_list.h"

/* libdw's ABI, so that building needs none of its files. A test checks it against them. */
enum { LIBDW_DIE_WORDS = 4, LIBDW_ATTRIBUTE_WORDS = 3 };
enum {
    LIBDW_READ = 0,
    LIBDW_TAG_INLINED_SUBROUTINE = 0x1d,
    LIBDW_AT_NAME = 0x03,
    LIBDW_AT_COMP_DIR = 0x1b,
    LIBDW_AT_CALL_FILE = 0x58,
    LIBDW_AT_CALL_LINE = 0x59,
    LIBDW_AT_LINKAGE_NAME = 0x6e,
};

struct source_line {
    struct source_line *outer; /* the line that this one was inlined into */
    const char *function;      /* NULL in the outermost */
    const char *folder, *file; /* the folder is "" unless the file is relative to it */
    int line;
};

/* One line for each place, with a NULL file where nothing is known; or NULL. The search stops at
 * the deadline, by os_now_ms, or when memory runs out. The file must stay open while the result is
 * in use. */
struct source_line *source_lines_find(int fd, struct address_list places, uint64_t shift,
                                      uint64_t deadline);
