// split MS: spends three quarters of that CPU time in `heavy`, and the rest in `light`.
#include "workload.h"

FRAME long heavy(long time) { return burn(time); }
FRAME long light(long time) { return burn(time); }

int main(int argc, char **argv) {
    long part = argument(argc, argv, 1) * MS / 16, in_heavy = 0, in_light = 0;
    for (int round = 0; round < 4; round++) {
        in_heavy += heavy(3 * part);
        in_light += light(part);
    }
    report("heavy", in_heavy);
    report("light", in_light);
    report("main", in_heavy + in_light);
    report("pid", getpid());
}
