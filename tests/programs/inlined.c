// inlined MS: spends its time in `spin`, which is inlined into `burn`, and that into `work`.
#include "workload.h"

FRAME void work(long length) { report("work", burn(length)); }

int main(int argc, char **argv) { work(argument(argc, argv, 1) * MS); }
