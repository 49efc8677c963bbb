/* The heap profile: pprof's format if the prefix ends in ".pprof", and else the text format that
 * jeprof reads too. For the thread whose turn it is to report. */
#pragma once

#include "base/compiler.h"

/* Maps the memory that writing needs, ahead of the time when there is none. */
void profile_prepare(void);

/* Writes PREFIX.PID.N.heap or .pprof and leaves that name in path. N only rises, even if files are
 * deleted. False, with errno, if it cannot. */
bool profile_write(char *path, size_t path_size, char *buffer, size_t size);
