/* The checksum of gzip, and of links to debug files. */
#pragma once

#include "base/compiler.h"

/* Continues a checksum, which starts as 0. */
uint32_t crc32_add(uint32_t crc, const void *data, size_t size);
