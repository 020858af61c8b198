// Reads the clock in a loop, 30 frames deep, and reports each time that it was kept from doing so.
//
// Usage: bench_pauses SECONDS REPORT
// The report has a line "START LENGTH" for each pause and then "cpu TIME", all in nanoseconds.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// One turn of the loop takes some tens of nanoseconds.
enum { SHORTEST_PAUSE = 700, MAX_PAUSES = 1 << 16 };

static struct {
    uint64_t start, length;
} pauses[MAX_PAUSES];
static int count;

static inline uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

__attribute__((noipa)) static int watch(uint64_t end) {
    for (uint64_t last = now(CLOCK_MONOTONIC), next; last < end; last = next) {
        next = now(CLOCK_MONOTONIC);
        if (next - last >= SHORTEST_PAUSE && count < MAX_PAUSES) {
            pauses[count].start = last;
            pauses[count++].length = next - last;
        }
    }
    return count;
}

// Each level is a function of its own with a frame of its own size, as in a real program.
#define LEVEL(n, callee)                                        \
    __attribute__((noipa)) static int level##n(uint64_t end) {  \
        volatile char locals[16 + 8 * n];                       \
        locals[0] = n;                                          \
        int result = callee(end);                               \
        return result + locals[0];                              \
    }

// With _start, libc's two frames, main and watch, these make 30.
LEVEL(1, watch) LEVEL(2, level1) LEVEL(3, level2) LEVEL(4, level3) LEVEL(5, level4)
LEVEL(6, level5) LEVEL(7, level6) LEVEL(8, level7) LEVEL(9, level8) LEVEL(10, level9)
LEVEL(11, level10) LEVEL(12, level11) LEVEL(13, level12) LEVEL(14, level13) LEVEL(15, level14)
LEVEL(16, level15) LEVEL(17, level16) LEVEL(18, level17) LEVEL(19, level18) LEVEL(20, level19)
LEVEL(21, level20) LEVEL(22, level21) LEVEL(23, level22) LEVEL(24, level23) LEVEL(25, level24)

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: bench_pauses SECONDS REPORT\n", stderr);
        return 2;
    }
    FILE *report = fopen(argv[2], "w");
    if (!report) {
        perror(argv[2]);
        return 1;
    }
    // A page fault in the loop would look like a pause.
    memset(pauses, 0, sizeof pauses);
    level25(now(CLOCK_MONOTONIC) + (uint64_t)(atof(argv[1]) * 1e9));
    for (int i = 0; i < count; i++)
        fprintf(report, "%ju %ju\n", (uintmax_t)pauses[i].start, (uintmax_t)pauses[i].length);
    fprintf(report, "cpu %ju\n", (uintmax_t)now(CLOCK_PROCESS_CPUTIME_ID));
    return fclose(report) != 0;
}
