/* The interpreters and virtual machines that a report has advice for. They are known by the names
 * of their files alone. */
#pragma once

struct runtime {
    const char *program, *library;
    const char *for_names; /* how to get its functions into stacks */
    const char *for_heap;  /* how to see into the heap that it maps for itself */
    /* How its own functions' names start, and how to trace what they get from malloc; or NULL. */
    const char *prefix, *for_objects;
};

/* The runtime that a file is part of, such as /usr/bin/python3.12 or libjvm.so; or NULL. */
const struct runtime *runtime_of(const char *path);
