// stalled MODE PATH: works a little for ever, and needs no more pages from any file to do so.
// It works in `first` until SIGUSR1, and then in `second`. The modes:
//   plain    nothing else
//   library  works in the plugin at PATH instead
//   root     has JIT memory, and PATH as its root folder
//   mapped   maps PATH as code; at SIGUSR1 its threads get stuck on that, and hold the mmap lock
// As a library, it lets any program do the last by calling `map_file` and then `hold_mmap_lock`.
#include "workload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static volatile sig_atomic_t is_signalled;
static volatile int step, calls[2];
static char *mapping;

static void on_signal(int number) { is_signalled = number; }

FRAME long first(long time) { return burn(time); }
FRAME long second(long time) { return burn(time); }

// One thread faults with the lock held for reading. The other waits to write, ahead of any reader.
// Most faults let go of the lock while they wait, but not the one that a futex operation makes.
static void *get_stuck(void *argument) {
    long turn = (long)argument;
    calls[turn] = open("/proc/thread-self/syscall", O_RDONLY);
    while (step <= turn) usleep(1000);
    if (turn == 0) return (void *)syscall(SYS_futex, &step, FUTEX_WAKE_OP_PRIVATE, 0, 0, mapping, 0);
    return mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void map_file(const char *path) {
    pthread_t thread;
    int file = open(path, O_RDONLY);
    mapping = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED) abort();
    for (long turn = 0; turn < 2; turn++) pthread_create(&thread, NULL, get_stuck, (void *)turn);
    while (!calls[0] || !calls[1]) usleep(1000);
}

// The file starts with a call's number only while the thread is blocked in it.
static int is_stuck(int turn) {
    char text[32] = "";
    return pread(calls[turn], text, sizeof text - 1, 0) > 0 && atoi(text) == (turn ? SYS_mmap : SYS_futex);
}

void hold_mmap_lock(void) {
    for (int turn = 0; turn < 2; turn++)
        for (step = turn + 1; !is_stuck(turn);) usleep(1000);
    // Unlike `report`, this allocates nothing.
    if (write(1, "stuck 1\n", 8) < 0) abort();
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const char *mode = argv[1], *path = argv[2];
    long (*work)(long) = NULL;
    signal(SIGUSR1, on_signal);
    if (!strcmp(mode, "library")) work = dlsym(dlopen(path, RTLD_NOW), "plugin_work");
    if (!strcmp(mode, "root")) {
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (chroot(path)) abort();
    }
    if (mlockall(MCL_CURRENT)) abort();
    if (!strcmp(mode, "mapped")) map_file(path);
    first(MS);
    report("ready", 1);
    for (;; usleep(9000)) {
        if (is_signalled && mapping && !step) hold_mmap_lock();
        (work ? work : is_signalled ? second : first)(MS);
    }
}
