/* A library whose loading lasts as long as someone holds the FIFO open. */
#include <fcntl.h>
#include <unistd.h>

__attribute__((constructor)) static void wait_for_the_writer(void)
{
    char byte;
    if (read(open("fifo", O_RDONLY), &byte, 1) < 0)
        _exit(1);
}
