"""Threads that compute without the GIL, sleep, or wait, until stdin is closed."""

import queue
import sys
import threading
import time

import numpy


def multiply(matrix):
    while True:
        numpy.dot(matrix, matrix)


def compute():
    multiply(numpy.ones((500, 500)))


def doze():
    time.sleep(3600)


def consume():
    queue.Queue().get()


def run(work):
    with open("/proc/thread-self/comm", "w") as name:
        name.write(work.__name__)
    print(work.__name__, threading.get_native_id(), flush=True)
    work()


for each in (doze, consume, compute):
    threading.Thread(target=run, args=(each,), daemon=True).start()
    time.sleep(0.1)
print("ready 1", flush=True)
sys.stdin.read()
