#include "pool/size_class.h"

#define RECIPROCAL(size) ((uint32_t)((1ULL << 32) / (size)) + 1)
#define CLASS(size)                                                                                \
    {                                                                                              \
        size, CHUNK_SIZE / (size), RECIPROCAL(size),                                               \
            CHUNK_SIZE / (size) * (uint32_t)(RECIPROCAL(size) * (size))                            \
    }
#define EIGHT_CLASSES(after, step)                                                                 \
    CLASS((after) + (step)), CLASS((after) + 2 * (step)), CLASS((after) + 3 * (step)),             \
        CLASS((after) + 4 * (step)), CLASS((after) + 5 * (step)), CLASS((after) + 6 * (step)),     \
        CLASS((after) + 7 * (step)), CLASS((after) + 8 * (step))

const struct size_class size_classes[TAG_COUNT] = {
    [FIRST_CLASS] = EIGHT_CLASSES(0, 8),
    EIGHT_CLASSES(64, 8),
    EIGHT_CLASSES(128, 16),
    EIGHT_CLASSES(256, 32),
    EIGHT_CLASSES(512, 64),
    EIGHT_CLASSES(1024, 128),
    EIGHT_CLASSES(2048, 256),
};
