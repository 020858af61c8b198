// A JIT compiler: makes code in some kind of memory, prints its address, and at the cue runs it.
#include "workload.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

// push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret
static const char CODE[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

int main(int argc, char **argv) {
    long length = argument(argc, argv, 2) * MS;
    int file = strcmp(argv[1], "memfd") ? -1 : memfd_create("doublemapper", 0);
    if (file >= 0 && ftruncate(file, 4096)) return 1;
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    if (!strcmp(argv[1], "shared")) flags = MAP_SHARED | MAP_ANONYMOUS;
    if (!strcmp(argv[1], "hugetlb")) flags = MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB;
    void *code;
    if (strcmp(argv[1], "sysv")) {
        code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, file, 0);
    } else {
        int segment = shmget(IPC_PRIVATE, 4096, 0700);
        code = shmat(segment, NULL, SHM_EXEC);
        shmctl(segment, IPC_RMID, NULL);
    }
    memcpy(code, CODE, sizeof CODE);
    report("code", (long)code);
    wait_for_cue();
    for (long start = cpu_time(); cpu_time() - start < length;) ((void (*)(long))code)(1000000);
}
