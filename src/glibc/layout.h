/* The start-up check of what header.h assumes. Nothing else in this folder runs if it fails. */
#pragma once

#include "libc/libc.h"

/* least is a live block from malloc(1). */
bool layout_is_as_assumed(const struct libc_functions *glibc, void *least);
