#include "base/crc32.h"

uint32_t crc32_add(uint32_t crc, const void *data, size_t size)
{
    const uint32_t polynomial = 0xedb88320;
    uint32_t of_byte[256];
    for (uint32_t byte = 0; byte < COUNT_OF(of_byte); byte++) {
        of_byte[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            of_byte[byte] = of_byte[byte] >> 1 ^ (of_byte[byte] & 1 ? polynomial : 0);
    }
    crc = ~crc;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ of_byte[(uint8_t)crc ^ ((const uint8_t *)data)[i]];
    return ~crc;
}
