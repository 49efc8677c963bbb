/* phases MIB SIZE...: what is the peak when phases each fill MIB with one size and free it? */
#include "bench.h"

int main(int argc, char **argv)
{
    size_t bytes = argument(argv, 1) << 20;
    double peak = 0;
    for (int phase = 2; phase < argc; phase++) {
        size_t size = argument(argv, phase);
        void **newest = NULL;
        for (size_t filled = 0; filled < bytes; filled += size) {
            void **block = memset(malloc(size), 1, size);
            *block = newest;
            newest = block;
        }
        double resident = resident_bytes();
        peak = resident > peak ? resident : peak;
        while (newest) {
            void **older = *newest;
            free(newest);
            newest = older;
        }
    }
    printf("{\"peak_over_live\": %.2f}\n", peak / (double)bytes);
}
