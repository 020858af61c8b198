// bench_pingpong ROUNDS PROCS PROCS: two processes on one CPU, each in the cgroup of one
// cgroup.procs file, pass a byte to and fro. Reports the nanoseconds of a round trip.
#include "workload.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    long rounds = argument(argc, argv, 1);
    int there[2], back[2];
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    if (argc != 4 || pipe(there) || pipe(back) || sched_setaffinity(0, sizeof one, &one)) return 2;
    int is_echo = fork() == 0;
    close(is_echo ? there[1] : back[1]);
    if (write(open(argv[2 + is_echo], O_WRONLY), "0", 1) != 1) return 1;
    char byte = 0;
    if (is_echo) {
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) continue;
        return 0;
    }
    long start = read_clock(CLOCK_MONOTONIC);
    for (long i = 0; i < rounds; i++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
    report("round", (read_clock(CLOCK_MONOTONIC) - start) / rounds);
    close(there[1]);
    wait(NULL);
}
