// Spends argv[1] milliseconds of CPU time under main, outer and leaf, partly in the kernel.
#include <stdlib.h>
#include <time.h>

static volatile long sink;

__attribute__((noipa)) void leaf(void) {
    for (int i = 0; i < 500; i++) sink += i;
    sink += clock();
}

__attribute__((noipa)) void outer(long milliseconds) {
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) leaf();
}

int main(int argc, char **argv) {
    outer(argc > 1 ? atol(argv[1]) : 100);
    return 0;
}
