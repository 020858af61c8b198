// What the profiled programs share. Each reports what it really did, as `NAME NUMBER` lines on
// stdout, so that a test never has to assume how fast or how busy the machine is.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// A function that keeps its own name and frame.
#define FRAME __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))
#define MS 1000000L

INLINE long read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

INLINE long cpu_time(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

// Some tens of microseconds in the caller's own code.
INLINE void spin(void) {
    for (long i = 0; i < 100000; i++) __asm__ volatile("" : "+r"(i));
}

// Uses at least this much CPU time, and returns how much it was.
INLINE long burn(long nanoseconds) {
    long start = cpu_time(), used;
    do spin();
    while ((used = cpu_time() - start) < nanoseconds);
    return used;
}

INLINE void report(const char *name, long value) { dprintf(1, "%s %ld\n", name, value); }

INLINE long argument(int argc, char **argv, int index) {
    if (index < argc) return atol(argv[index]);
    fprintf(stderr, "%s: argument %d is missing\n", argv[0], index);
    exit(2);
}

// A test lets a program go on by closing its stdin.
INLINE void wait_for_cue(void) {
    char byte;
    while (read(0, &byte, 1) > 0) continue;
}
