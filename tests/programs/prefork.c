// prefork MS: a server that has forked a worker, which has forked a helper. At the cue all three work,
// and so do a thread and a child that the server starts then.
#include <pthread.h>
#include <sys/wait.h>

#include "workload.h"

static long work;

FRAME void server(void) { report("server", burn(work)); }
FRAME void old_worker(void) { report("old_worker", burn(work)); }
FRAME void old_helper(void) { report("old_helper", burn(work)); }
FRAME void new_worker(void) { report("new_worker", burn(work)); }
FRAME void *new_thread(void *unused) {
    report("new_thread", burn(work));
    return unused;
}

int main(int argc, char **argv) {
    work = argument(argc, argv, 1) * MS;
    if (fork() == 0) {
        int is_helper = fork() == 0;
        if (is_helper) report("ready", 1);
        wait_for_cue();
        is_helper ? old_helper() : old_worker();
    } else {
        wait_for_cue();
        server();
        pthread_t thread;
        if (pthread_create(&thread, NULL, new_thread, NULL) || pthread_join(thread, NULL)) abort();
        if (fork() == 0) new_worker();
    }
    while (wait(NULL) > 0) continue;
}
