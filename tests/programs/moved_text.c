// Moves part of its own text to other memory at the same address, and at the cue works there.
// The first argument says how: `remap`, `fixed`, `hugetlb`, or `other` to put different code there.
#include "workload.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE (2L << 20)
#define HOT __attribute__((section("hottext"))) FRAME
#define KEEP __asm__ volatile("" ::: "memory")

extern char __start_hottext[];
__asm__(".section hottext,\"ax\"\n.balign 0x200000\n.text");

HOT void grind_malt(long length) { report("grind_malt", burn(length)); KEEP; }
HOT void mash_tun(long length) { volatile char malt[200]; malt[0] = 1; grind_malt(length * malt[0]); KEEP; }
HOT void brew_batch(long length) { mash_tun(length); KEEP; }

// Nothing else shares the huge page.
__asm__(".section zpad,\"ax\"\n.fill 0x200000,1,0xcc\n.text");

// push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret
static const char OTHER[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

int main(int argc, char **argv) {
    long length = argument(argc, argv, 2) * MS;
    int private = MAP_PRIVATE | MAP_ANONYMOUS, writable = PROT_READ | PROT_WRITE;
    char *text = (char *)((uintptr_t)__start_hottext & -HUGE_PAGE);
    char *copy = mmap(NULL, HUGE_PAGE, writable, private, -1, 0);
    if (strcmp(argv[1], "other")) memcpy(copy, text, HUGE_PAGE);
    else memcpy(copy, OTHER, sizeof OTHER);

    if (!strcmp(argv[1], "remap")) {
        mprotect(copy, HUGE_PAGE, PROT_READ | PROT_EXEC);
        if (mremap(copy, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text) return 1;
    } else {
        int flags = private | MAP_FIXED | (strcmp(argv[1], "hugetlb") ? 0 : MAP_HUGETLB);
        if (mmap(text, HUGE_PAGE, writable, flags, -1, 0) != text) return 1;
        memcpy(text, copy, HUGE_PAGE);
        mprotect(text, HUGE_PAGE, PROT_READ | PROT_EXEC);
    }
    report("moved", 1);
    wait_for_cue();
    if (strcmp(argv[1], "other")) brew_batch(length);
    else while (cpu_time() < length) ((void (*)(long))text)(1000000);
    KEEP;
}
