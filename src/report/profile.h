/* The heap profile, in the text format that pprof and jeprof read. */
#pragma once

#include "base/compiler.h"

/* Writes PREFIX.PID.N.heap and leaves that name in path. False, with errno, if it cannot. */
bool profile_write(char *path, size_t path_size, char *buffer, size_t size);
