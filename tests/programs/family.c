// family MS: has two threads, and waits for its cue. Then each of them works, and so do a thread
// and a child of the main thread, and a thread of the second.
#include <pthread.h>
#include <sys/wait.h>

#include "workload.h"

static long work;

#define MEMBER(name) \
    FRAME void *name(void *unused) { \
        report(#name, burn(work)); \
        return unused; \
    }

MEMBER(first_thread)
MEMBER(second_thread)
MEMBER(later_thread)
MEMBER(later_child)
MEMBER(thread_of_second)

static pthread_t start(void *(*function)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL)) abort();
    return thread;
}

static void *second(void *unused) {
    pthread_setname_np(pthread_self(), "second one");
    report("second_tid", gettid());
    wait_for_cue();
    second_thread(NULL);
    pthread_join(start(thread_of_second), NULL);
    return unused;
}

int main(int argc, char **argv) {
    work = argument(argc, argv, 1) * MS;
    pthread_t thread = start(second);
    wait_for_cue();
    first_thread(NULL);
    pthread_join(thread, NULL);
    pthread_join(start(later_thread), NULL);
    if (fork() == 0) later_child(NULL);
    else wait(NULL);
}
