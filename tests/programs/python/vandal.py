"""Spins with its own frame's link to its caller leading to itself, then nowhere. For 3.11."""

import ctypes
import sys
import time

FRAME_DATA, PREVIOUS = 24, 48


def spoil(seconds, target):
    data = ctypes.c_uint64.from_address(id(sys._getframe()) + FRAME_DATA).value
    link = ctypes.c_uint64.from_address(data + PREVIOUS)
    end, caller = time.thread_time() + seconds, link.value
    link.value = target or data
    while time.thread_time() < end:
        for _ in range(10_000):
            pass
    link.value = caller


def sound(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


for target in (0, 8, 2**64 - 8, id(sys)):
    spoil(0.1, target)
sound(0.2)
