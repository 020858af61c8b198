#!/bin/sh
# Boots the kernel $2 of the folder $1 on $3 CPUs, runs guest.sh there beside the programs that the other
# arguments name, and unpacks the files that it leaves in its folder.
set -eu
guests=$1 kernel=$2 cpus=$3
shift 3
rm -rf image && mkdir -p image/bin image/work && cp guest.sh "$guests/root/bin/busybox" image/bin
for program; do
    cp -L "$program" image/bin
    ldd "$program" | grep -o '/[^ ]*' | xargs -r cp -L --parents -t image
done
[ ! -d extra ] || cp -a extra/. image
install "$(dirname "$0")/init.sh" image/init
(cd image && find . | bin/busybox cpio -o -H newc) > initrd 2> /dev/null

# Emulated, since nested virtualisation may hang; on one thread, since with more a kernel can crash
# when it patches its own code.
sh "$(dirname "$0")/qemu.sh" "$guests" x86_64 -accel tcg,thread=single -cpu qemu64,vendor=GenuineIntel -smp "$cpus" -m 1G \
    -serial file:results.tar.gz -kernel "$guests/linux-$kernel" -initrd initrd \
    -append 'console=ttyS0 results=/dev/ttyS1 quiet panic=-1 mitigations=off cpu0_hotplug cryptomgr.notests tsc=reliable'
tar -xzf results.tar.gz || { cat console >&2; exit 1; }
