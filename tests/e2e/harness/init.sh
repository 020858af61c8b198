#!/bin/busybox sh
# Runs guest.sh, and sends its folder to the serial port that the kernel's command line names.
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
stty -F "$results" raw && tar -cz . > "$results"
poweroff -f
