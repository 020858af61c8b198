#!/bin/sh
# Runs the QEMU of the folder $1 with the other arguments. Its guest has no network.
root=$1/root
shift
LD_LIBRARY_PATH=$root/usr/lib/x86_64-linux-gnu:$root/lib/x86_64-linux-gnu \
QEMU_MODULE_DIR=$root/usr/lib/x86_64-linux-gnu/qemu \
    exec "$root/usr/bin/qemu-system-x86_64" -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" \
    -nodefaults -nic none -display none -no-reboot -serial file:console "$@"
