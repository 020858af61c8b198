// routes ROUTE MS: spends that CPU time at the end of a route that is hard to unwind.
#include "workload.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

static long work;
static volatile long sink;

// Keeps the call before it from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")
#define KEEP(memory) __asm__ volatile("" ::"r"(memory) : "memory")
#define REPEAT(times) \
    for (long start = cpu_time(); cpu_time() - start < work;) \
        for (int i = 0; i < (times); i++)

FRAME void leaf(void) {
    report("working", 1);
    report("leaf", burn(work));
}

FRAME void libc(void) {
    REPEAT(200) {
        char *text = calloc(1, 5000);
        snprintf(text, 5000, "%d %.40f %s", i, i / 7.0, "words");
        sink += strtod(strchr(text, ' '), NULL) + strlen(text);
        free(text);
    }
}

// Most of this is long multiplication and division, in glibc's assembly.
FRAME void digits(void) {
    char text[5000];
    REPEAT(5) {
        snprintf(text, sizeof text, "%.0Lf", 1e4000L + i);
        sink += strtold(text, NULL) > 0;
    }
}

FRAME void vdso(void) { REPEAT(5000) sink += read_clock(CLOCK_MONOTONIC); }

FRAME void plt(void) { REPEAT(2000) sink += sched_getcpu(); }

FRAME void handler(int number) {
    if (number == SIGUSR2) raise(SIGUSR1);
    else leaf();
    STAY();
}

INLINE void handle(int number, int flags) {
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

FRAME void signalled(void) {
    handle(SIGUSR1, 0);
    raise(SIGUSR1);
    STAY();
}

FRAME void alternate(void) {
    enum { SIZE = 1 << 18 };
    sigaltstack(&(stack_t){.ss_sp = malloc(SIZE), .ss_size = SIZE}, NULL);
    handle(SIGUSR1, SA_ONSTACK);
    raise(SIGUSR1);
    STAY();
}

FRAME void nested(void) {
    handle(SIGUSR1, 0);
    handle(SIGUSR2, 0);
    raise(SIGUSR2);
    STAY();
}

FRAME void recurse(int depth) {
    if (depth > 1) recurse(depth - 1);
    else leaf();
    STAY();
}

FRAME void deep(void) { recurse(400), sink++; }
FRAME void too_deep(void) { recurse(1100), sink++; }

// Alignment together with an array of variable length makes the frame address an expression.
FRAME void realigned(void) {
    _Alignas(128) char aligned[128];
    char variable[sink + 100];
    KEEP(aligned);
    KEEP(variable);
    leaf();
    STAY();
}

FRAME void huge(void) {
    char buffer[3 << 20];
    KEEP(buffer);
    leaf();
    STAY();
}

FRAME int compare(const void *left, const void *right) {
    if (!sink++) leaf();
    return left < right;
}

FRAME void callback(void) {
    qsort((int[8]){0}, 8, sizeof(int), compare);
    STAY();
}

FRAME void loader(void) { REPEAT(1) dlclose(dlopen("libm.so.6", RTLD_NOW)); }

FRAME long through_first(long (*function)(long)) { return function(5 * MS) + 1; }
FRAME long through_second(long (*function)(long)) { return function(5 * MS) + 2; }

// Two libraries with the same layout take turns at the same address.
FRAME void reload(void) {
    REPEAT(2) {
        void *library = dlopen(i ? "./second.so" : "./first.so", RTLD_NOW);
        long (*function)(long) = dlsym(library, i ? "second" : "first");
        (i ? through_second : through_first)(function);
        dlclose(library);
    }
}

// The bits of a number choose the calls, so there are 65,536 different stacks.
FRAME void left(unsigned bits, int depth);
FRAME void right(unsigned bits, int depth);
#define BRANCH(name) \
    FRAME void name(unsigned bits, int depth) { \
        if (depth) (bits & 1 ? left : right)(bits >> 1, depth - 1); \
        else spin(); \
        STAY(); \
    }
BRANCH(left)
BRANCH(right)

FRAME void branches(void) { REPEAT(10) left(rand(), 16); }

#define ASSEMBLY(name, code) \
    __asm__(".text\n.type " #name ", @function\n" #name ": " code "\n.size " #name ", . - " #name); \
    void name(void);

// These have no unwind information. The first keeps its stack pointer on the realigned stack, as
// codecs do. The depth of the second is in a register, where no frame pointer is.
#ifdef __x86_64__
ASSEMBLY(spilled, "push %rbx; mov %rsp, %rax; and $-64, %rsp; sub $64, %rsp; mov %rax, 8(%rsp);"
                  "call leaf; mov 8(%rsp), %rsp; pop %rbx; ret")
ASSEMBLY(bare, "push %rbp; mov $16, %ebp; sub %rbp, %rsp; call leaf; add %rbp, %rsp; pop %rbp; ret")
#else
// The first has a frame record at the bottom of its frame, as OpenSSL's routines do.
ASSEMBLY(spilled, "stp x29, x30, [sp, -64]!; mov x29, sp; sub x9, sp, 64; and sp, x9, -64;"
                  "bl leaf; mov sp, x29; ldp x29, x30, [sp], 64; ret")
ASSEMBLY(bare, "mov x9, 16; lsl x9, x9, 1; sub sp, sp, x9; stp x29, x30, [sp]; mov x29, 1;"
               "bl leaf; ldp x29, x30, [sp]; add sp, sp, 32; ret")
#endif

FRAME void *beside(void *unused) { return leaf(), unused; }

FRAME void threaded(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, beside, NULL);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    work = argument(argc, argv, 2) * MS;
#define ROUTE(name) \
    if (!strcmp(argv[1], #name)) name();
    ROUTE(libc) ROUTE(digits) ROUTE(vdso) ROUTE(plt) ROUTE(signalled) ROUTE(alternate)
    ROUTE(nested) ROUTE(deep) ROUTE(too_deep) ROUTE(realigned) ROUTE(huge) ROUTE(callback)
    ROUTE(loader) ROUTE(reload) ROUTE(branches) ROUTE(spilled) ROUTE(bare) ROUTE(threaded)
    report("main", cpu_time());
}
