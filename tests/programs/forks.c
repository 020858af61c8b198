// forks COUNT US: forks children, one at a time, that each work for that many microseconds.
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

FRAME long child(long time) { return burn(time); }

int main(int argc, char **argv) {
    long count = argument(argc, argv, 1), time = argument(argc, argv, 2) * 1000;
    long *total = mmap(NULL, sizeof *total, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    for (long i = 0; i < count; i++) {
        if (fork() == 0) {
            // Without this, the forks can fall into step with the sampling clock.
            for (int pause = i * 7 % 11; pause > 0; pause--) spin();
            // The first reading takes page faults, which `child` could not time.
            cpu_time();
            *total += child(time);
            _exit(0);
        }
        wait(NULL);
    }
    report("child", *total);
}
