// The library that host.c loads.
#include "workload.h"

FRAME long plugin_work(long time) { return burn(time); }
