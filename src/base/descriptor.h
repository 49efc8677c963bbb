/* Descriptors that the library keeps for the life of the process.
 *
 * Opening a file takes the lowest free number for a moment, which can defeat another thread's
 * close(0); open(). It also fails after a chroot, or when descriptors have run out. So files are
 * opened at start-up, or in the child of a fork, and kept on high numbers, close-on-exec. The
 * program may still close or reuse any number, so each use checks that the file is the same.
 *
 * Never keep a directory: it would be a way out of a chroot. No call here changes errno. */
#pragma once

#include "base/compiler.h"

/* All zeroes is none. The owner must not change one while another thread uses it. */
struct descriptor {
    int number;
    uint64_t device, inode;
};

/* Each replaces what was kept. They fail if no high number is free. */
bool descriptor_copy(struct descriptor *kept, int fd);
bool descriptor_open(struct descriptor *kept, const char *path, int flags);

/* The number to use, or -1 if there is none or the program has taken it. */
int descriptor_number(const struct descriptor *kept);
/* Whether fd is open on the file that was kept, even if our own number has gone since. */
bool descriptor_is_same_file(const struct descriptor *kept, int fd);

/* Reads the start of the file as a string, in one call. False if there is nothing to read. */
bool descriptor_read(const struct descriptor *kept, char *string, size_t size);

/* Frees the number, unless the program has taken it. */
void descriptor_close(struct descriptor *kept);
