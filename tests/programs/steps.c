// steps MS: goes round a short loop of calls, which a debugger can follow one instruction at a time.
#include "workload.h"

#include <alloca.h>
#include <string.h>

static volatile long sink;

#ifdef FAR
__attribute__((section(".far")))
#endif
FRAME long leaf(long number) { return number * 3 + 1; }

FRAME long leaf_with_locals(long number) {
    volatile long locals[4] = {number};
    return locals[0];
}

FRAME long tail_call(long number) { return leaf(number + 1); }

// It sets up its frame only once it knows that it needs one.
FRAME long late_frame(long number) { return number < 0 ? 0 : leaf_with_locals(number) + 1; }

FRAME long large_frame(long number) {
    volatile char locals[5000];
    locals[0] = tail_call(number);
    return locals[0];
}

FRAME long varying_frame(long number) {
    char *text = alloca(number + 16);
    text[0] = text[number] = 0;
    __asm__ volatile("" : "+r"(text)::"memory");
    return strlen(text) + late_frame(number);
}

FRAME void round_of_calls(void) {
    struct timespec time;
    sink = large_frame(1) + varying_frame(2) + clock_getres(CLOCK_MONOTONIC, &time);
}

int main(int argc, char **argv) {
    long work = argument(argc, argv, 1) * MS;
    do
        for (int round = 0; round < 2000; round++) round_of_calls();
    while (cpu_time() < work);
}
