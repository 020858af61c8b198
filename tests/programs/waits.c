// Waits in the way that its first argument names, for about as many milliseconds as its second.
// Each function reports the wall time that it took.
#include "workload.h"
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#define WALL read_clock(CLOCK_MONOTONIC)
#define TIMED(name, work) \
    FRAME long name(long length) { long start = WALL; work; return WALL - start; }

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static int file;

TIMED(work, burn(length))
TIMED(nap, usleep(length / 1000))
TIMED(blink, usleep(length / 1000))
TIMED(contend, pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex))
TIMED(commit, if (write(file, "x", 1) != 1 || fsync(file)) exit(1))
TIMED(park, wait_for_cue())
TIMED(ask, while (length--) getppid())

static void *contender(void *unused) {
    pthread_barrier_wait(&barrier);
    report("contend", contend(0));
    return unused;
}

static void *rival(void *length) { return (void *)work((long)length); }

static void *parker(void *unused) {
    report("ready", 1);
    report("park", park(0));
    return unused;
}

int main(int argc, char **argv) {
    long number = argument(argc, argv, 2), length = number * MS, start = WALL, first = 0, second = 0;
    pthread_t thread;
    if (!strcmp(argv[1], "sleep")) {
        while (WALL - start < length) first += work(30 * MS), second += nap(70 * MS);
        report("work", first), report("nap", second);
    } else if (!strcmp(argv[1], "mixed")) {
        // With slack, the sampling timer would wake the thread, and not sample its running fairly.
        prctl(PR_SET_TIMERSLACK, 1);
        while (WALL - start < length) {
            for (int i = 0; i < 500; i++) first += blink(MS * 3 / 10);
            second += nap(150 * MS);
        }
        report("blink", first), report("nap", second);
    } else if (!strcmp(argv[1], "mutex")) {
        pthread_barrier_init(&barrier, NULL, 2);
        pthread_mutex_lock(&mutex);
        pthread_create(&thread, NULL, contender, NULL);
        pthread_barrier_wait(&barrier);
        work(length);
        pthread_mutex_unlock(&mutex);
        pthread_join(thread, NULL);
    } else if (!strcmp(argv[1], "fsync")) {
        file = open(argv[3], O_TMPFILE | O_WRONLY, 0600);
        while (WALL - start < length) first += commit(0);
        report("commit", first);
    } else if (!strcmp(argv[1], "share")) {
        void *other;
        pthread_create(&thread, NULL, rival, (void *)length);
        first = work(length);
        pthread_join(thread, &other);
        report("work", first + (long)other), report("cpu", read_clock(CLOCK_PROCESS_CPUTIME_ID));
    } else if (!strcmp(argv[1], "park")) {
        pthread_create(&thread, NULL, parker, NULL);
        pthread_join(thread, NULL);
    } else {
        report("ask", ask(number));
    }
}
