#!/bin/sh
# Unpacks QEMU, a static busybox and the kernels that the tests boot into the folder $1.
# Nothing is installed: apt works from lists of its own, and needs no root.
set -eu
mkdir -p "$1/apt/lists/partial" "$1/apt/cache"
cd "$1"

# The machine's own mirror and release.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
[ -n "$mirror" ] || { echo "apt knows no Debian mirror; run \`apt-get update\`" >&2; exit 1; }
for suite in $(printf '%s\n' "$release" bullseye bookworm trixie-backports | sort -u); do
    echo "deb $mirror $suite main"
done > apt/sources.list
echo "deb ${mirror%/}-security bookworm-security main" >> apt/sources.list
cat > apt/apt.conf <<END
Dir::Etc::SourceList "$PWD/apt/sources.list";
Dir::Etc::SourceParts "/nonexistent";
Dir::State::Lists "$PWD/apt/lists";
Dir::Cache "$PWD/apt/cache";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
END
own() { command=$1; shift; "$command" -c "$PWD/apt/apt.conf" "$@"; }
own apt-get update -qq

unpack() {
    own apt-get download -qq "$@"
    for package in ./*.deb; do dpkg-deb -x "$package" root && rm "$package"; done
}

# With the libraries that this machine lacks.
unpack $(apt-get install -s --no-install-recommends qemu-system-x86 | awk '/^Inst/ { print $2 }' |
    sed "\$a qemu-system-x86\nqemu-system-data\nseabios\nbusybox-static" | sort -u | sed "s|\$|/$release|")

for version in 5.10 6.1 6.12 6.18 7.3; do
    # Newer images are in packages of another name.
    names=$(own apt-cache pkgnames linux- | grep -E "^linux-(image|binary)-$version[.+-].*[0-9]-cloud-amd64$")
    name=$(echo "$names" | grep linux-binary || echo "$names")
    own apt-get download -qq "$(echo "$name" | sort -V | tail -n 1)"
    dpkg-deb --fsys-tarfile linux-*.deb 2> /dev/null | tar -xO --occurrence --wildcards '*/vmlinuz*' > "linux-$version"
    rm linux-*.deb
done
rm -r apt
: > done
