// sprawl MS: works for MS ms in each of 16 functions, twice over. Each fills 64 KB with code whose
// unwind rule changes at every byte, so that their tables together exceed perfkit's room for them.
#include "workload.h"

#define EACH(do) \
    do(0) do(1) do(2) do(3) do(4) do(5) do(6) do(7) do(8) do(9) do(a) do(b) do(c) do(d) do(e) do(f)

#define DEFINE(n)                                                                        \
    void wide_##n(void);                                                                 \
    __asm__(".text; .type wide_" #n ", @function; wide_" #n ": .cfi_startproc\n"         \
            ".rept 32000; push %rax; .cfi_def_cfa_offset 16; pop %rax\n"                 \
            ".cfi_def_cfa_offset 8; .endr; ret; .cfi_endproc; .size wide_" #n ", . - wide_" #n); \
    FRAME void call_##n(long time) {                                                     \
        for (long end = cpu_time() + time; cpu_time() < end;) wide_##n();                \
    }
EACH(DEFINE)

int main(int argc, char **argv) {
#define CALL(n) call_##n(argument(argc, argv, 1) * MS);
    for (int round = 0; round < 2; round++) { EACH(CALL) }
    return 0;
}
