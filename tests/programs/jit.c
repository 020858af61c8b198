// A JIT compiler: makes code in anonymous or shared memory, prints its address, and at the cue runs it.
#include "workload.h"

#include <string.h>
#include <sys/mman.h>

// push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret
static const char CODE[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

int main(int argc, char **argv) {
    long length = argument(argc, argv, 2) * MS;
    int file = strcmp(argv[1], "memfd") ? -1 : memfd_create("doublemapper", 0);
    if (file >= 0 && ftruncate(file, 4096)) return 1;
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, file, 0);
    memcpy(code, CODE, sizeof CODE);
    report("code", (long)code);
    wait_for_cue();
    for (long start = cpu_time(); cpu_time() - start < length;) ((void (*)(long))code)(1000000);
}
