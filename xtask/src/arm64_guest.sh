#!/bin/sh
# Unpacks into the folder $1 what an arm64 guest needs: QEMU, the kernels $2, and as an initrd the
# packages $4 of the Debian release $3. Nothing is installed, and no arm64 program is run.
set -eu
kernels=$2 suite=$3 packages=$4
. "$(dirname "$0")/own_apt.sh"
own_apt "$1" "$(dpkg --print-architecture)"
unpack_qemu qemu-system-arm

own_apt . arm64
for kernel in $kernels; do
    case $kernel in
    *-16k) unpack_kernel "${kernel%-16k}" arm64-16k ;;
    *) unpack_kernel "$kernel" cloud-arm64 ;;
    esac > "linux-$kernel"
done

rm -rf "$suite" && mkdir -p "$suite/usr/bin" "$suite/usr/lib"
ln -s usr/bin usr/lib "$suite"
: > apt/status
unpack "$suite" $(own apt-get install -s --no-install-recommends -t "$suite" -o Dir::State::status="$PWD/apt/status" $packages |
    awk '/^Inst/ { gsub(/[(]/, "", $3); print $2 "=" $3 }')
rm -rf apt "$suite"/usr/share/doc "$suite"/usr/share/man "$suite"/usr/share/locale
(cd "$suite" && find . | cpio --quiet -o -H newc) > "$suite.cpio"
