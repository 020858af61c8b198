#!/bin/sh
# Installs Debian 12 with systemd and the packages $2 onto $1/disk, and leaves its kernel beside that.
# At boot it runs guest.sh of its second disk, writes /work to its third as a tar file, and powers off.
set -eu
cd "$1"
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
[ -n "$mirror" ] || { echo "apt knows no Debian mirror; run \`apt-get update\`" >&2; exit 1; }
rm -rf --one-file-system root disk done
trap 'rm -rf --one-file-system root' EXIT
# The kernel needs no initrd, and tiny-initramfs is the quickest of the programs that make one.
mmdebstrap --quiet --mode=root --variant=apt --dpkgopt=force-unsafe-io \
    --include="systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,tiny-initramfs,linux-image-cloud-amd64,$2" \
    bookworm root "$mirror"

echo guest > root/etc/hostname
echo '127.0.0.1 localhost guest' > root/etc/hosts
: > root/etc/resolv.conf
mkdir root/in root/work
cat > root/usr/local/bin/guest <<'END'
#!/bin/sh
mount -o ro /dev/nvme0n2 /in && cd /work
HOME=/root PATH=$PATH:/in/bin sh -ex /in/guest.sh > stdout 2> stderr
echo $? > status
journalctl --no-pager > journal
tar -cf /dev/nvme0n3 . && sync
echo o > /proc/sysrq-trigger
END
chmod +x root/usr/local/bin/guest
cat > root/etc/systemd/system/guest.service <<'END'
[Service]
ExecStart=/usr/local/bin/guest
KillMode=process
END
ln -s ../guest.service root/etc/systemd/system/multi-user.target.wants/
cp root/boot/vmlinuz-* kernel
mkfs.ext4 -q -d root disk 6G
