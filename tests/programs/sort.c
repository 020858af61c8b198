// sort MS: spends that CPU time in libc's qsort, which recurses and calls back.
#include "workload.h"

enum { COUNT = 20000 };
static unsigned numbers[COUNT];

FRAME int compare(const void *left, const void *right) {
    unsigned a = *(const unsigned *)left, b = *(const unsigned *)right;
    return (a > b) - (a < b);
}

FRAME long sort(long time) {
    long start = cpu_time();
    for (unsigned seed = 1; cpu_time() - start < time;) {
        for (int i = 0; i < COUNT; i++) numbers[i] = seed = seed * 1664525 + 1013904223;
        qsort(numbers, COUNT, sizeof *numbers, compare);
    }
    return cpu_time() - start;
}

int main(int argc, char **argv) { report("sort", sort(argument(argc, argv, 1) * MS)); }
