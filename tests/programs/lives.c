// lives STORY MS: works for MS in `before`, goes through a change, and works as long in `after`.
#include "workload.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

static long work;
static pthread_t main_thread;

FRAME void before(void) { report("before", burn(work)); }
FRAME void after(void) { report("after", burn(work)); }

FRAME void *survivor(void *unused) {
    pthread_join(main_thread, NULL);
    report("alone", 1);
    wait_for_cue();
    after();
    return unused;
}

int main(int argc, char **argv) {
    work = argument(argc, argv, 2) * MS;
    const char *story = argv[1];
    report("pid", getpid());
    if (strcmp(story, "after")) before();
    if (!strcmp(story, "before")) return 0;
    if (!strcmp(story, "exec")) return execl("./other", "other", "after", argv[2], NULL);
    if (!strcmp(story, "rename")) pthread_setname_np(pthread_self(), "renamed");
    if (!strcmp(story, "fork") && fork()) return wait(NULL) < 0;
    if (!strcmp(story, "chroot") && chroot("empty")) abort();
    if (!strcmp(story, "chroot") || !strcmp(story, "wait")) report("alone", 1), wait_for_cue();
    if (!strcmp(story, "main_exits")) {
        pthread_t thread;
        main_thread = pthread_self();
        pthread_create(&thread, NULL, survivor, NULL);
        pthread_exit(NULL);
    }
    after();
}
