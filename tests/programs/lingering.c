// A library that keeps any program busy for a minute after its `main` has returned.
#include "workload.h"

FRAME __attribute__((destructor)) void linger(void) {
    dprintf(STDOUT_FILENO, "warm 1\n");
    burn(60000 * MS);
}
