#!/bin/sh
# Boots the Debian of the folder $2, with the QEMU of $1, on $3 CPUs and with the kernel's arguments $4.
# It runs in/guest.sh, and what that leaves in its folder is unpacked here. Its disk stays as it was.
set -eu
rm -f in.img out.img
mkfs.ext4 -q -d in in.img 2G
truncate -s 1G out.img
disk() { echo "-drive file=$2,format=raw,if=none,cache=unsafe,id=d$1 -device nvme-ns,drive=d$1,nsid=$1"; }
TMPDIR=$PWD sh "$(dirname "$0")/qemu.sh" "$1" x86_64 -accel tcg -cpu Nehalem -smp "$3" -m 4G -device nvme,serial=guest \
    $(disk 1 "$2/disk,snapshot=on") $(disk 2 in.img) $(disk 3 out.img) -kernel "$2/kernel" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests tsc=reliable root=/dev/nvme0n1 rw rootwait $4"
tar -xf out.img --no-same-owner
[ -f status ] || { cat console >&2; exit 1; }
