"""As leak.c, with objects too large for the interpreter's pool. Small ones fill that too."""

import sys
import time

kept = []


def leak(size):
    kept.append(bytes(size))


def churn(size):
    return len(bytes(size))


def hoard():
    return [(number, None) for number in range(100_000)]


leaked = 0
for turn in range(int(sys.argv[1])):
    size = 2000 + turn % 1000
    churn(8 * size)
    leak(size)
    leaked += size
    # Flat out, its samples can outrun the tests' less optimised perfkit.
    if turn % 20 == 0:
        time.sleep(0.001)
small = hoard()
print("leaked", leaked)
