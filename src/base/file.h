/* File access that never allocates and, unlike libc's wrappers, is no cancellation point. */
#pragma once

#include "base/descriptor.h"

#include <limits.h>

int file_open(const char *path, int flags);
void file_close(int fd);
/* Each of these transfers all the bytes or returns false. */
bool file_write(int fd, const void *data, size_t size);
bool file_read_at(int fd, void *data, size_t size, uint64_t offset);
/* One read; 0 at the end or on an error. */
size_t file_read(int fd, void *data, size_t size);

/* Reads the start of a file as a string. Keeps errno. */
bool file_read_string(const char *path, char *string, size_t size);
/* The same through a kept descriptor, which is opened if it never was or has been lost. If kept is
 * NULL, or there is no number to keep, the file is opened just for this. */
bool file_read_kept(struct descriptor *kept, const char *path, char *string, size_t size);

/* Calls visit on each line, without its newline. Lines that overflow the buffer are skipped. */
void file_each_line(const char *path, char *buffer, size_t size,
                    void (*visit)(char *line, void *context), void *context);
/* Calls visit on each name in the folder. */
void file_each_name(const char *folder, void (*visit)(const char *name, void *context),
                    void *context);

/* Only for a copy of the program's table of descriptors, which would keep a socket that the program
 * closes alive, with epoll still reporting it. */
void file_close_all_but(int one, int other);
