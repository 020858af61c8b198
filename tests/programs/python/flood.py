"""At the cue, maps code more often than the kernel's buffer has room to report, and then works."""

import mmap
import sys
import time


def map_code():
    mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()


def work():
    end = time.thread_time() + 0.6
    while time.thread_time() < end:
        # The kernel tells of a gap only with the next record that fits.
        map_code()
        for _ in range(100_000):
            pass


print("ready 1", flush=True)
sys.stdin.read()
for _ in range(20_000):
    map_code()
print("flooded 1", flush=True)
work()
