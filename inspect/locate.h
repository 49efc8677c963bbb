/* Finds the library in a process by its ELF note, whatever its file is called, and even if that has
 * been replaced or lies in a container. */
#pragma once

#include "target.h"

/* The address of the mailbox. If there is none that this tool can use, it ends with a message. */
uintptr_t locate_mailbox(const struct target *target);
