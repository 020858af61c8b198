"""Makes, runs and frees function after function. The thread has the name of the current one."""

import gc


def rename(name):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(name)


for number in range(100):
    name, scope = f"made_{number:03}", {}
    source = f"class C:\n def {name}():\n  for _ in range(500_000): pass"
    exec(source, scope)  # noqa: S102
    rename(name)
    getattr(scope.pop("C"), name)()
    gc.collect()
