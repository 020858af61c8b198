"""Maps the file of its argument, and at the cue gets stuck on it with the mmap lock held."""

import ctypes
import sys

library = ctypes.CDLL("./stalled.so")
library.map_file(sys.argv[1].encode())
hold_mmap_lock = library.hold_mmap_lock
print("ready 1", flush=True)
sys.stdin.read()
hold_mmap_lock()
library.pause()
