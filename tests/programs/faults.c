// faults COUNT: waits for its cue, and takes that many page faults in `touch`.
#include <sys/mman.h>

#include "workload.h"

enum { PAGE = 4096, PAGES = 500 };

// A read maps the kernel's page of zeros, so it costs no memory.
FRAME void touch(volatile char *pages, long count) {
    for (long i = 0; i < count; i++) pages[i * PAGE];
}

int main(int argc, char **argv) {
    char *pages = mmap(NULL, PAGES * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);
    wait_for_cue();
    for (long left = argument(argc, argv, 1); left > 0; left -= PAGES) {
        touch(pages, left < PAGES ? left : PAGES);
        madvise(pages, PAGES * PAGE, MADV_DONTNEED);
    }
}
