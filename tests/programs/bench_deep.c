// bench_deep MS [DEPTH]: spends that CPU time 30 calls deep, or so many, on 256 different paths.
#include "workload.h"

static long descend(int depth, unsigned path);

FRAME long left(int depth, unsigned path) { return descend(depth, path) + 1; }
FRAME long right(int depth, unsigned path) { return descend(depth, path) + 2; }

static inline __attribute__((always_inline)) long descend(int depth, unsigned path) {
    if (depth == 0) return burn(MS / 2);
    return (path & 1 ? left : right)(depth - 1, path >> 1);
}

int main(int argc, char **argv) {
    long end = cpu_time() + argument(argc, argv, 1) * MS;
    int depth = argc > 2 ? argument(argc, argv, 2) : 30;
    for (unsigned path = 0; cpu_time() < end; path++) descend(depth, path % 256);
    return 0;
}
