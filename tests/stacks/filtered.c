/* Usage: filtered COMMAND...
 * Runs a command under a seccomp filter that allows everything. The library cannot tell it from
 * Docker's, or from a stricter one. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {1, &allow};
    /* Root need not give up new privileges, which a test of a setgid program needs. */
    if (argc > 1 && (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 ||
                     (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)))
        execvp(argv[1], argv + 1);
    perror("filtered");
    return 127;
}
