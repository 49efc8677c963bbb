/* The heap profile in pprof's own format, which needs no binary to be read. */
#pragma once

#include "base/compiler.h"

/* Maps the memory that writing needs, ahead of the time when there is none. */
void pprof_prepare(void);

/* Goes by the last mappings_survey. False, with errno, if it cannot. */
bool pprof_write(int fd, char *buffer, size_t size);
