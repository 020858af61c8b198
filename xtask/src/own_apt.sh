# Functions that unpack Debian's packages. apt works from lists of its own, and needs no root.

own() { command=$1; shift; APT_CONFIG=$PWD/apt/apt.conf "$command" "$@"; }

# Enters the folder $1, and fetches the lists of the architecture $2 from the machine's own mirror.
own_apt() {
    mkdir -p "$1/apt/lists/partial" "$1/apt/cache"
    cd "$1"
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    release=$(. /etc/os-release && echo "$VERSION_CODENAME")
    [ -n "$mirror" ] || { echo "apt knows no Debian mirror; run \`apt-get update\`" >&2; exit 1; }
    for name in $(printf '%s\n' "$release" bullseye bookworm trixie trixie-backports | sort -u); do
        echo "deb [arch=$2] $mirror $name main"
    done > apt/sources.list
    echo "deb [arch=$2] ${mirror%/}-security bookworm-security main" >> apt/sources.list
    cat > apt/apt.conf <<END
Dir::Etc::SourceList "$PWD/apt/sources.list";
Dir::Etc::SourceParts "/nonexistent";
Dir::State::Lists "$PWD/apt/lists";
Dir::Cache "$PWD/apt/cache";
APT::Architecture "$2";
APT::Architectures { "$2"; };
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
END
    own apt-get update -qq
}

# Into the folder $1, the packages that the other arguments name.
unpack() {
    into=$1
    shift
    own apt-get download -qq "$@"
    mkdir -p "$into"
    for package in ./*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -xC "$into" --keep-directory-symlink && rm "$package"
    done
}

# Into `root`, these packages with the libraries that this machine lacks.
unpack_qemu() {
    unpack root $({ apt-get install -s --no-install-recommends "$1" | awk '/^Inst/ { print $2 }'; printf '%s\n' "$@"; } |
        sort -u | sed "s|\$|/$release|")
}

# Prints the newest image of the version $1 and the flavour $2.
unpack_kernel() {
    # Newer images are in packages of another name.
    names=$(own apt-cache pkgnames linux- | grep -E "^linux-(image|binary)-$1[.+-].*[0-9]-$2$")
    name=$(echo "$names" | grep linux-binary || echo "$names")
    own apt-get download -qq "$(echo "$name" | sort -V | tail -n 1)" >&2
    dpkg-deb --fsys-tarfile linux-*.deb 2> /dev/null | tar -xO --occurrence --wildcards '*/vmlinuz*'
    rm linux-*.deb
}
