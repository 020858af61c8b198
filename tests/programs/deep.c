// deep DEPTH MS: spends that CPU time under so many frames of `level`, each with 200 bytes of locals.
#include "workload.h"

FRAME long bottom(long time) { return burn(time); }

FRAME long level(long depth, long time) {
    volatile char locals[200];
    locals[0] = 0;
    long used = depth > 1 ? level(depth - 1, time) : bottom(time);
    return used + locals[0];
}

int main(int argc, char **argv) {
    report("bottom", level(argument(argc, argv, 1), argument(argc, argv, 2) * MS));
}
