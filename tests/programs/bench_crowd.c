// bench_crowd PROCESSES RATE DELAY SECONDS: once all the processes are there it makes the file
// `started`. After DELAY seconds they take turns to cause RATE page faults a second between them, each
// in `touch`, 30 calls deep on one of 256 paths.
#include "workload.h"

#include <fcntl.h>
#include <sys/mman.h>

#define FAULTS_A_TURN 16

static long descend(int depth, unsigned path, char *page);

FRAME long touch(volatile char *page) { return *page = 1; }
FRAME long left(int depth, unsigned path, char *page) { return descend(depth, path, page) + 1; }
FRAME long right(int depth, unsigned path, char *page) { return descend(depth, path, page) + 2; }

INLINE long descend(int depth, unsigned path, char *page) {
    if (depth == 0) return touch(page);
    return (path & 1 ? left : right)(depth - 1, path >> 1, page);
}

int main(int argc, char **argv) {
    long processes = argument(argc, argv, 1), rate = argument(argc, argv, 2);
    long turns = rate * argument(argc, argv, 4) / FAULTS_A_TURN, size = sysconf(_SC_PAGESIZE);
    char *pages = mmap(0, FAULTS_A_TURN * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct { long turn, start; } token = {0, 0};
    int first[2], next[2];
    if (pipe(first)) return 1;
    int in = first[0], out = first[1];
    for (long made = 1; made < processes; made++) {
        if (pipe(next)) return 1;
        pid_t child = fork();
        if (child < 0) return 1;
        if (child == 0) {
            out = next[1];
            break;
        }
        close(in), close(next[1]);
        in = next[0];
    }
    if (out == first[1]) {
        close(creat("started", 0644));
        token.start = read_clock(CLOCK_MONOTONIC) + argument(argc, argv, 3) * 1000 * MS;
        if (write(out, &token, sizeof token) < 0) return 1;
    }
    while (read(in, &token, sizeof token) > 0 && token.turn < turns) {
        long due = token.start + token.turn * FAULTS_A_TURN * 1000 * MS / rate;
        struct timespec time = {due / (1000 * MS), due % (1000 * MS)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, 0);
        srand(token.turn++);
        for (int fault = 0; fault < FAULTS_A_TURN; fault++) descend(30, rand() % 256, pages + fault * size);
        madvise(pages, FAULTS_A_TURN * size, MADV_DONTNEED);
        if (write(out, &token, sizeof token) < 0) return 1;
    }
    pause();
}
