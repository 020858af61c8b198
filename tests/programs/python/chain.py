"""Spends the seconds of its argument in one chain of calls, which passes through C."""

import sys
import time


def spin(number):
    for step in range(10_000):
        number += step
    return number


def größe(number):
    return spin(number)


class Sorter:
    def rounds(self, seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            yield sorted(range(20), key=größe)


def main():
    start = time.monotonic()
    rounds = sum(1 for _ in Sorter().rounds(float(sys.argv[1])))
    print("speed", rounds / (time.monotonic() - start))


main()
