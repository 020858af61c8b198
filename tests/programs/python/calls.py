"""Spends a second in calls from C to a function that does next to nothing."""

import time


def key(number):
    return number


def outer():
    end = time.thread_time() + 1
    while time.thread_time() < end:
        max(range(1000), key=key)


outer()
