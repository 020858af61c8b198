// host PAUSE MS: loads ./plugin at once, sleeps for PAUSE ms, and then works in it.
#include <dlfcn.h>

#include "workload.h"

int main(int argc, char **argv) {
    void *library = dlopen("./plugin", RTLD_NOW);
    if (!library) abort();
    long (*work)(long) = dlsym(library, "plugin_work");
    usleep(argument(argc, argv, 1) * 1000);
    report("plugin_work", work(argument(argc, argv, 2) * MS));
}
