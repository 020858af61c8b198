#!/bin/sh
# Unpacks QEMU, a static busybox and the kernels that the tests boot into the folder $1.
set -eu
. "$(dirname "$0")/own_apt.sh"
own_apt "$1" amd64
unpack_qemu qemu-system-x86 qemu-system-data seabios busybox-static
for version in 5.10 6.1 6.12 6.18 7.3; do
    unpack_kernel $version cloud-amd64 > "linux-$version"
done
rm -r apt
: > done
