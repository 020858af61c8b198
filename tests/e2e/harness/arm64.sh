#!/bin/sh
# Boots the Debian release $2 of the folder $1 on its kernel $3 and the CPU $4, runs guest.sh there with
# the files in guest/, and unpacks the files that it leaves in its folder.
set -eu
folder=$1 release=$2 kernel=$3 cpu=$4
rm -rf image && mkdir -p image/work image/usr/bin && cp -a guest/. guest.sh image/usr/bin
cp "$folder/perfkit" image/usr/bin
install "$(dirname "$0")/init.sh" image/init
(cat "$folder/$release.cpio"; cd image && find . | cpio --quiet -o -H newc) > initrd
# Time is counted in instructions, so that a timer stops at any of them and the host's load has no effect.
sh "$(dirname "$0")/qemu.sh" "$folder" aarch64 -M virt -icount shift=2,sleep=off -cpu "$cpu" -m 4G \
    -chardev file,id=results,path=results.tar.gz -device pci-serial,chardev=results \
    -kernel "$folder/linux-$kernel" -initrd initrd \
    -append 'console=ttyAMA0 results=/dev/ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests'
rm initrd
tar -xzmf results.tar.gz || { cat console >&2; exit 1; }
