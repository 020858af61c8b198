//! CPython, HotSpot, V8, Ruby and PHP.

use super::guest::{Guest, Scenario, whole};
use crate::harness::Lab;
use crate::{php, ruby};

pub const PYTHON: Scenario = Scenario {
    prepare: |lab, _| {
        lab.run("cp \"$PROGRAMS/python/chain.py\" \"$PROGRAMS/python/beside.py\" guest");
        "record python -F 199 -- sh -ec 'python3 /usr/bin/chain.py 3; python3 /usr/bin/beside.py /usr/bin/chain.py 1'".into()
    },
    check: |lab, _| {
        let stacks = whole(lab, "python", "python3", 95.0);
        stacks.expect_share(60.0, |stack| stack.has("spin"));
        stacks.through("spin").expect_share(99.0, |stack| {
            stack.passes_through(&["main", "Sorter.rounds", "größe", "spin"])
        });
    },
};

/// Debian's is stripped, so its builtins have no names.
pub const NODE: Scenario = Scenario {
    prepare: |lab, _| {
        lab.run("cp \"$PROGRAMS/node/chain.mjs\" guest");
        let line = |(name, flags)| {
            format!(
                "mkfifo /tmp/{name}; node {flags} /usr/bin/chain.mjs 600000 > /tmp/{name} & exec 4< /tmp/{name}
                 read speed <&4; read warm <&4; record {name} -F 199 --duration 4 -p $!; kill $!\n"
            )
        };
        NODE_TIERS.map(line).concat()
    },
    check: |lab, _| {
        for (name, _) in NODE_TIERS {
            let stacks = whole(lab, name, "node", 95.0);
            stacks.expect_share(80.0, |it| {
                it.passes_through(&["node::Start", "main", "Cart.total", "größe"])
            });
            stacks.through("spin").expect_share(99.0, |it| {
                it.has_call("heavy", "spin") || it.has_call("light", "spin")
            });
            stacks.expect_share(50.0, |stack| stack.has_call("größe", "heavy"));
        }
    },
};

const NODE_TIERS: [(&str, &str); 2] = [("node", ""), ("unoptimized", "--no-opt")];

/// Records each program for two seconds, once it is warm.
fn record_warm(lab: &Lab, script: &str, lines: &[(&str, String)]) -> String {
    lab.run(&format!("cp \"$PROGRAMS/{script}\" guest"));
    let record = |(name, line): &(&str, String)| {
        format!(
            "mkfifo /tmp/{name}; {line} > /tmp/{name} & exec 4< /tmp/{name}
             until read word rest <&4 && [ $word = warm ]; do :; done; record {name} -F 199 --duration 2 -p $!; kill $!\n"
        )
    };
    lines.iter().map(record).collect()
}

/// Debian has YJIT for arm64 from 3.3 on.
pub const RUBY: Scenario = Scenario {
    prepare: |lab, guest| {
        let compiled = if guest.release == "bookworm" { "" } else { "--yjit" };
        let line =
            |flags, place| format!("ruby --disable-gems {flags} /usr/bin/chain.rb 600000 {place}");
        record_warm(
            lab,
            "ruby/chain.rb",
            &[("ruby", line("", "")), ("yjit", line(compiled, "thread"))],
        )
    },
    check: |lab, _| {
        ["ruby", "yjit"]
            .iter()
            .for_each(|it| ruby::CHAIN.expect(&lab.stacks(&format!("{it}.folded"))))
    },
};

pub const PHP: Scenario = Scenario {
    prepare: |lab, _| {
        let line = |flags: &str, place| {
            format!("/usr/bin/php8.? {flags} /usr/bin/chain.php 600000 {place}")
        };
        let jit = format!("-d zend_extension=opcache {}tracing", php::JIT);
        record_warm(
            lab,
            "php/chain.php",
            &[("php", line("", "")), ("jit", line(&jit, "")), ("pcre", line("", "pattern"))],
        )
    },
    check: |lab, _| {
        ["php", "jit"]
            .iter()
            .for_each(|it| php::CHAIN.expect(&lab.stacks(&format!("{it}.folded"))));
        lab.stacks("pcre.folded")
            .expect_share(95.0, |it| it.root() == "_start" && it.has(r"Shop\matching"));
    },
};

pub const VIRTUAL_THREADS: Scenario = Scenario {
    prepare: |lab, guest| {
        let home = lab.installed("openjdk-21/lib/jvm").unwrap();
        lab.run(&format!("{home}/bin/javac -d guest \"$PROGRAMS/java/Loom.java\""));
        let line = |version| {
            format!(
                "mkfifo /tmp/loom{version}; /usr/lib/jvm/java-{version}-openjdk-arm64/bin/java -cp /usr/bin demo.Loom 600000 1 > /tmp/loom{version} &
                 read warm < /tmp/loom{version}; record loom{version} -F 199 --duration 4 -p $!; kill $!\n"
            )
        };
        versions(guest).iter().filter(|&&it| it >= 21).map(line).collect()
    },
    check: |lab, guest| {
        let chain = ["handleOrder", "d1", "d2", "d3", "d4", "d4", "spin"]
            .map(|it| format!("demo.Loom.{it}"));
        for version in versions(guest).iter().filter(|&&it| it >= 21) {
            let stacks = whole(lab, &format!("loom{version}"), "ForkJoinPool-1-worker-1", 80.0);
            stacks
                .through("demo.Loom.spin")
                .expect_share(80.0, |it| it.frames.windows(chain.len()).any(|it| it == chain));
        }
    },
};

fn versions(guest: &Guest) -> &'static [u32] {
    if guest.release == "bookworm" { &[17] } else { &[21, 25] }
}

/// Records `demo.Chain` on each JVM, as `NAME17` and so on.
fn record_java(lab: &Lab, guest: &Guest, name: &str, flags: &str) -> String {
    let home = lab.installed("openjdk-17/lib/jvm").unwrap();
    lab.run(&format!("{home}/bin/javac -d guest \"$PROGRAMS/java/Chain.java\""));
    // Here the verifier is slow over HotSpot's stage, so a JVM of another name has it loaded
    // first. With one CPU, the JVM would choose another collector than a server's.
    let line = |version| {
        let java = format!("/usr/lib/jvm/java-{version}-openjdk-arm64/bin/java");
        format!(
            "ln -sf {java} /tmp/first
             record {name}{version} -F 499 -- sh -ec '/tmp/first -version; sleep 2
                 {java} -XX:ActiveProcessorCount=2 {flags} -cp /usr/bin demo.Chain 2500'\n"
        )
    };
    versions(guest).iter().map(line).collect()
}

#[track_caller]
fn expect_java(lab: &Lab, guest: &Guest, name: &str) {
    let chain = ["demo.Chain.outer", "demo.Chain.middle", "demo.Chain.small", "demo.Chain.leaf"];
    for version in versions(guest) {
        let recording = format!("{name}{version}");
        // The main thread interprets the JVM's start. A cold perfkit on the same CPU finishes some of
        // those stacks only after a collection, and has to cut them.
        whole(lab, &recording, "java", 80.0);
        let busy = whole(lab, &recording, "busy", 95.0).filter(|stack| !stack.is_truncated());
        busy.expect_share(90.0, |stack| stack.has(chain[1]));
        for pair in chain.windows(2) {
            busy.through(pair[1]).expect_share(99.5, |stack| {
                stack.has_call(pair[0], pair[1])
                    && stack.passes_through(&[
                        "JavaThread::thread_main_inner",
                        "java.lang.Thread.run",
                        chain[0],
                    ])
            });
        }
    }
}

pub const JAVA: Scenario = Scenario {
    prepare: |lab, guest| record_java(lab, guest, "java", ""),
    check: |lab, guest| expect_java(lab, guest, "java"),
};

/// Each has many samples between two methods: compiled ones, interpreted ones, or one of each.
const MIXTURES: [(&str, &str); 3] = [
    ("compiled", "-XX:-Inline"),
    ("interpreted", "-Xint"),
    ("mixed", "-XX:CompileCommand=exclude,demo.Chain::small"),
];

pub const JAVA_CALLS: Scenario = Scenario {
    prepare: |lab, guest| {
        MIXTURES.map(|(name, flags)| record_java(lab, guest, name, flags)).concat()
    },
    check: |lab, guest| MIXTURES.iter().for_each(|(name, _)| expect_java(lab, guest, name)),
};
