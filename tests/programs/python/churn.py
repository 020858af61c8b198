"""Makes, runs and frees function after function. The thread has the name of the current one."""


def rename(name):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(name)


for number in range(100):
    name, scope = f"made_{number:03}", {}
    exec(f"def {name}():\n for _ in range(500_000): pass", scope)  # noqa: S102
    rename(name)
    scope.pop(name)()
