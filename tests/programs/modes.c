// modes MS: spends that CPU time in its own code, and as much again in the kernel.
#include <fcntl.h>

#include "workload.h"

static char buffer[1 << 20];

FRAME long in_user(long time) { return burn(time); }

FRAME long in_kernel(long time) {
    int zero = open("/dev/zero", O_RDONLY);
    long start = cpu_time();
    while (cpu_time() - start < time)
        if (read(zero, buffer, sizeof buffer) < 0) abort();
    return cpu_time() - start;
}

int main(int argc, char **argv) {
    long time = argument(argc, argv, 1) * MS;
    report("in_user", in_user(time));
    report("in_kernel", in_kernel(time));
}
