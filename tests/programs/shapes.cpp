// shapes MS: spends that CPU time in a method of a template in a namespace.
#include "workload.h"

namespace geometry {
template <typename Unit> struct Circle {
    FRAME long area(long time) const { return burn(time); }
};
}

int main(int argc, char **argv) {
    report("area", geometry::Circle<double>().area(argument(argc, argv, 1) * MS));
}
