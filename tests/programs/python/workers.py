"""At the cue, forks workers that each run `task` for 5 ms, from a file that is named for them."""

import os
import sys
import time


def spin():
    end = time.thread_time() + 0.005
    while time.thread_time() < end:
        for _ in range(1000):
            pass


def work(name):
    with open("/proc/self/comm", "w") as comm:
        comm.write(name)
    names = {"spin": spin}
    exec(compile("def task(): spin()", f"{name}.py", "exec"), names)  # noqa: S102
    names["task"]()
    os._exit(0)


print("ready 1", flush=True)
sys.stdin.read()
for number in range(100):
    if os.fork() == 0:
        work(f"worker{number % 2}")
    os.wait()
