// recompile map|dump MS NAME…: a JIT compiler that puts each function in turn at one address, and
// publishes it for perf. `early` calls the first, and `late` the others.
#include "workload.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

// push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};

INLINE void run(void (*code)(long), long length) {
    for (long start = cpu_time(); cpu_time() - start < length;) code(1000000);
}

FRAME void early(void *code, long length) { run(code, length); }
FRAME void late(void *code, long length) { run(code, length); }

static void put(int file, const void *bytes, size_t size) {
    if (write(file, bytes, size) != (ssize_t)size) abort();
}

static int open_dump(void) {
    char path[64];
    sprintf(path, "jit-%d.dump", getpid());
    int file = open(path, O_CREAT | O_RDWR | O_TRUNC, 0644);
    struct {
        uint32_t magic, version, size, machine, padding, pid;
        uint64_t time, flags;
    } header = {0x4A695444, 1, sizeof header, 62, 0, getpid(), read_clock(CLOCK_MONOTONIC), 0};
    put(file, &header, sizeof header);
    // This is how a profiler learns of the file.
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    return file;
}

static void dump(int file, void *code, const char *name, int index) {
    size_t length = strlen(name) + 1;
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t mapping, address, code_size, index;
    } load = {0, sizeof load + length + sizeof CODE, read_clock(CLOCK_MONOTONIC), getpid(), getpid(),
              (uint64_t)code, (uint64_t)code, sizeof CODE, index};
    put(file, &load, sizeof load);
    put(file, name, length);
    put(file, CODE, sizeof CODE);
}

int main(int argc, char **argv) {
    long length = argument(argc, argv, 2) * MS;
    int is_map = !strcmp(argv[1], "map");
    char map[64];
    sprintf(map, "/tmp/perf-%d.map", getpid());
    int file = is_map ? open(map, O_CREAT | O_WRONLY | O_TRUNC, 0644) : open_dump();
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, CODE, sizeof CODE);
    report("pid", getpid());
    for (int index = 3; index < argc; index++) {
        if (is_map) dprintf(file, "%lx %zx %s\n", (long)code, sizeof CODE, argv[index]);
        else dump(file, code, argv[index], index);
        (index == 3 ? early : late)(code, length);
    }
}
