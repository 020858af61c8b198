#!/bin/sh
# Runs the QEMU of the folder $1 for the architecture $2, with the other arguments. Its guest has no network.
root=$1/root architecture=$2 libraries=lib/$(uname -m)-linux-gnu
shift 2
LD_LIBRARY_PATH=$root/usr/$libraries:$root/$libraries QEMU_MODULE_DIR=$root/usr/$libraries/qemu \
    exec "$root/usr/bin/qemu-system-$architecture" -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" \
    -nodefaults -nic none -display none -no-reboot -serial file:console "$@"
