// Works in a coroutine on a stack of old bytes. The first argument says what its entry would return
// to: `ucontext` for glibc's trampoline, `finish` for a function as in Boost.Context, or a number.
#include "workload.h"

#include <string.h>
#include <ucontext.h>

#define STACK_BYTES (1 << 18)

static long length;

FRAME void knit_row(void) { report("knit_row", burn(length)); }

FRAME void fiber_entry(void) {
    knit_row();
    _exit(0);
}

void finish(void);
#ifdef __x86_64__
__asm__(".text\n.fill 16,1,0x90\nfinish: ud2");
#define ENTER "mov %0, %%rsp; jmp fiber_entry"
#else
__asm__(".text\n.fill 4,4,0xd503201f\nfinish: brk 0");
#define ENTER "ldr x30, [%0]; add sp, %0, 8; b fiber_entry"
#endif

int main(int argc, char **argv) {
    length = argument(argc, argv, 2) * MS;
    char *stack = memset(aligned_alloc(16, STACK_BYTES), 0xa5, STACK_BYTES);
    if (!strcmp(argv[1], "ucontext")) {
        static ucontext_t fiber;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
        makecontext(&fiber, fiber_entry, 0);
        setcontext(&fiber);
    }
    unsigned long *top = (unsigned long *)(stack + STACK_BYTES) - 3;
    *top = strcmp(argv[1], "finish") ? strtoul(argv[1], NULL, 0) : (unsigned long)finish;
    __asm__ volatile(ENTER : : "r"(top) : "memory");
}
