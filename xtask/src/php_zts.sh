#!/bin/sh
# Builds a thread-safe PHP 8.4 into the folder $1, from Debian's source. No distribution here has one.
set -eu
. "$(dirname "$0")/own_apt.sh"
own_apt "$1/build" "$(dpkg --print-architecture)"
echo "deb-src $mirror trixie main" >> apt/sources.list
own apt-get update -qq
own apt-get source -qq --download-only php8.4
tar -xf php8.4_*.orig.tar.xz --strip-components=1 --one-top-level=php
cd php
./configure --quiet --prefix="$1" --disable-all --disable-cgi --disable-phpdbg --enable-zts --enable-opcache CFLAGS=-O1 > /dev/null
make -s -j"$(nproc)" install-cli install-modules > /dev/null
cd "$1" && rm -r build
