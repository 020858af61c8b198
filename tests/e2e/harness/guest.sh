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
cat > image/init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
mount -t tracefs none /sys/kernel/tracing
mkdir -p /cgroup && mount -t cgroup2 none /cgroup
# On 5.10, cgroups get their perf events only once this has been written to.
echo +pids > /cgroup/cgroup.subtree_control
chmod 1777 /work /tmp && cd /work
sh -ex /bin/guest.sh > stdout 2> stderr
echo $? > status
stty -F /dev/ttyS1 raw && tar -cz . > /dev/ttyS1
poweroff -f
END
chmod +x image/init
(cd image && find . | bin/busybox cpio -o -H newc) > initrd 2> /dev/null

# Emulated, since nested virtualisation may hang; on one thread, since with more a kernel can crash
# when it patches its own code.
sh "$(dirname "$0")/qemu.sh" "$guests" -accel tcg,thread=single -cpu qemu64,vendor=GenuineIntel -smp "$cpus" -m 1G \
    -serial file:results.tar.gz -kernel "$guests/linux-$kernel" -initrd initrd \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off cpu0_hotplug cryptomgr.notests tsc=reliable'
tar -xzf results.tar.gz || { cat console >&2; exit 1; }
