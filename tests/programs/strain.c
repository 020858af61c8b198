// strain MODE: a load for `cargo xtask stress`, which goes on until it is killed.
#include "workload.h"

#include <dlfcn.h>
#include <pthread.h>

static long turn(int depth);

FRAME long left(int depth) { return turn(depth) + 1; }
FRAME long right(int depth) { return turn(depth) + 2; }

INLINE long turn(int depth) {
    return depth == 0 ? burn(1) : (random() & 1 ? left : right)(depth - 1);
}

// Works for a moment every few seconds.
FRAME void *doze(void *seed) {
    for (unsigned state = (long)seed;; burn(MS / 2)) usleep(rand_r(&state) % 8000 * 1000);
    return NULL;
}

int main(int argc, char **argv) {
    char mode = argc > 1 ? argv[1][0] : 0;
    if (mode == 't') {
        pthread_attr_t small;
        pthread_attr_init(&small), pthread_attr_setstacksize(&small, 64 << 10);
        for (long count = argument(argc, argv, 2); count > 1; count--)
            if (pthread_create(&(pthread_t){0}, &small, doze, (void *)count)) return 1;
    }
    while (mode == 'm') turn(60);
    for (long round = 0; mode == 'd'; round++) {
        char name[32];
        sprintf(name, "./plugin%ld", round % argument(argc, argv, 2));
        void *library = dlopen(name, RTLD_NOW);
        if (!library) return 1;
        ((long (*)(long))dlsym(library, "plugin_work"))(1);
        dlclose(library);
    }
    doze((void *)(long)getpid());
}
