// stages FROM TO: runs `before` until FROM ms after its fork, `during` until TO ms after reaching
// main, and `after` for a little longer. Its exec lies between those two moments.
#include <signal.h>

#include "workload.h"

INLINE long now(void) { return read_clock(CLOCK_MONOTONIC); }

FRAME void before(long end) { while (now() < end) spin(); }
FRAME void during(long end) { while (now() < end) spin(); }
FRAME void after(long end) { while (now() < end) spin(); }

// The kernel rounds the start time down, so this is never later than the fork.
static long fork_time(void) {
    long ticks;
    FILE *stat = fopen("/proc/self/stat", "r");
    for (int field = 1; field < 22; field++)
        if (fscanf(stat, "%*s") == EOF) abort();
    if (fscanf(stat, "%ld", &ticks) != 1) abort();
    long monotonic = now();
    return ticks * (1000 * MS / sysconf(_SC_CLK_TCK)) + monotonic - read_clock(CLOCK_BOOTTIME);
}

int main(int argc, char **argv) {
    long started = now(), forked = fork_time(), end = started + argument(argc, argv, 2) * MS;
    signal(SIGTERM, SIG_IGN);
    report("forked", forked);
    report("started", started);
    before(forked + argument(argc, argv, 1) * MS);
    during(end);
    after(end + 150 * MS);
}
