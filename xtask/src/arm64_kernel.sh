#!/bin/sh
# Builds linux-6.12-64k in the folder $1: a kernel for QEMU's `virt` with 64 KB pages, and with no more
# than the tests need.
set -eu
. "$(dirname "$0")/own_apt.sh"
own_apt "$1/build" "$(dpkg --print-architecture)"
unpack . linux-source-6.12
tar -xf usr/src/linux-source-6.12.tar.xz --strip-components=1 --one-top-level=linux
cd linux
options='ARM64_64K_PAGES ARM64_VA_BITS_48 SMP HIGH_RES_TIMERS NO_HZ_IDLE PRINTK TTY SERIAL_AMBA_PL011
    SERIAL_AMBA_PL011_CONSOLE PCI PCI_HOST_GENERIC SERIAL_8250 SERIAL_8250_PCI BLK_DEV_INITRD BINFMT_ELF
    BINFMT_SCRIPT PROC_FS PROC_SYSCTL SYSFS DEVTMPFS TMPFS SHMEM MULTIUSER FUTEX EPOLL EVENTFD SIGNALFD TIMERFD
    POSIX_TIMERS FILE_LOCKING ADVISE_SYSCALLS FHANDLE SECCOMP NET INET UNIX INOTIFY_USER NAMESPACES CGROUPS CGROUP_PIDS
    CGROUP_PERF PERF_EVENTS ARM_PMU ARM_PMUV3 HW_PERF_EVENTS KALLSYMS BPF_SYSCALL BPF_JIT FTRACE UPROBE_EVENTS
    FTRACE_SYSCALLS BPF_EVENTS DEBUG_INFO_DWARF4 DEBUG_INFO_BTF ARM64_PTR_AUTH CROSS_MEMORY_ATTACH EXPERT
    CC_OPTIMIZE_FOR_SIZE'
printf 'CONFIG_%s=y\n' $options > wanted.config
export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- KBUILD_BUILD_USER=perfkit KBUILD_BUILD_HOST=test
make -s KCONFIG_ALLCONFIG=wanted.config allnoconfig
make -s -j"$(nproc)" Image
mv arch/arm64/boot/Image ../../linux-6.12-64k
cd ../.. && rm -r build
