// relay MS COUNT: each process forks the next and exits, for that long and then COUNT times more.
// Each of those last ones takes at least one page fault.
#include "workload.h"

int main(int argc, char **argv) {
    long late = argument(argc, argv, 2);
    long until = read_clock(CLOCK_MONOTONIC) + argument(argc, argv, 1) * MS;
    int done[2];
    if (pipe(done)) return 1;
    if (fork() == 0) {
        while (read_clock(CLOCK_MONOTONIC) < until || late-- > 0)
            if (fork() != 0) _exit(0);
        _exit(0);
    }
    close(done[1]);
    char byte;
    if (read(done[0], &byte, 1) != 0) return 1;
}
