"""Works 30 calls deep, on 256 different paths, until it is killed."""

import itertools


def burn():
    for _ in range(20_000):
        pass


def left(depth, path):
    return (left if path & 1 else right)(depth - 1, path >> 1) if depth else burn()


def right(depth, path):
    return (left if path & 1 else right)(depth - 1, path >> 1) if depth else burn()


for turn in itertools.count():
    left(30, turn % 256)
