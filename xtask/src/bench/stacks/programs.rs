//! The unmodified programs that are profiled, each as a shell script of a second or two.

pub struct Program {
    pub name: &'static str,
    pub script: &'static str,
}

pub const CARGO_BUILD: &str = "cargo build (Rust, C++)";

/// Starts every script. PostgreSQL refuses to run as root, and Debian keeps it off PATH.
pub const PRELUDE: &str = r#"
for folder in /usr/lib/postgresql/*/bin; do PATH=$folder:$PATH; done
as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
export PGHOST="$PWD/pg" PGDATA="$PWD/pg/data" PGUSER=bench PGDATABASE=postgres LC_ALL=C
start_postgres() { as_nobody pg_ctl -l pg/log -o "-h '' -k $PGHOST -F" start; }
"#;

/// Makes the programs' inputs.
pub const PREPARE: &str = r#"
chmod 755 . && mkdir pg && chown 65534 pg
as_nobody initdb --no-sync -A trust -U bench
start_postgres
trap 'as_nobody pg_ctl stop' EXIT
pgbench -i -q

head -c 1500000 "$(command -v perf)" > binary
seq 30000 | sed 's/.*/if [ "$1" = & ]; then echo "$((&+1))" | tr a b; fi/' > long.sh

cat > words.cpp <<END
#include <iostream>
#include <map>
#include <sstream>
#include <unordered_map>
int main() {
    std::map<std::string, std::unordered_map<int, std::stringstream>> words;
    for (std::string word; std::cin >> word;) words[word][word.size()] << word;
}
END

mkdir -p crate/src
printf '[package]\nname = "words"\nedition = "2021"\n[workspace]\n' > crate/Cargo.toml
echo 'fn main() {' > crate/src/main.rs
for key in u8 i64 String; do
    echo "let keys = std::env::args().filter_map(|word| word.parse::<$key>().ok());
          let map: std::collections::BTreeMap<_, _> = keys.zip(0..).collect();
          println!(\"{map:?}\");"
done >> crate/src/main.rs
echo '}' >> crate/src/main.rs
"#;

pub const ALL: &[Program] = &[
    Program {
        name: "PostgreSQL, pgbench (C)",
        script: "start_postgres; trap 'as_nobody pg_ctl stop' EXIT; pgbench -n -c 2 -T 2",
    },
    Program {
        name: "openssl speed (C, assembly)",
        script: "openssl speed -seconds 1 -bytes 16384 sha256 rsa2048",
    },
    Program { name: "xz (C)", script: "xz -T1 < binary | xz -d" },
    Program {
        name: "Redis, redis-benchmark (C)",
        script: "redis-server --port 0 --unixsocket redis.sock --save '' &
                 trap \"kill $!; wait\" EXIT
                 until [ -S redis.sock ]; do kill -0 $!; sleep 0.05; done
                 redis-benchmark -s redis.sock -q -n 100000 -P 16 -t set,get,lpush,zadd",
    },
    Program {
        name: "sqlite3 (C)",
        script: "sqlite3 :memory: 'create table t as select value, hex(randomblob(8)) as word
                 from generate_series(1, 200000); create index i on t(word);
                 select count(distinct substr(word, 3)) from t'",
    },
    Program {
        name: "BusyBox awk (C, no unwind tables)",
        script: "busybox awk '{ for (i = 1; i < 20; i++) n[$i i]++ }' long.sh long.sh long.sh",
    },
    Program {
        name: "x264 (C, assembly without them)",
        script: "x264 --quiet --input-res 160x120 --demuxer raw -p 1 -o out.264 binary",
    },
    Program { name: "g++ (C++)", script: "g++ -O2 words.cpp -o words" },
    Program {
        name: "ripgrep (Rust)",
        script: r"rg -j2 -c '\b\w+_\w{9}\b' /usr/include",
    },
    Program {
        name: CARGO_BUILD,
        script: "cd crate; rm -rf target
                 RUSTC=$TOOLCHAIN/rustc $TOOLCHAIN/cargo build --offline --release --target-dir target",
    },
    Program {
        name: "shfmt (Go, stripped)",
        script: "for round in 1 2 3 4; do shfmt long.sh; done",
    },
];
