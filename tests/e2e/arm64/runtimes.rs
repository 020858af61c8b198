//! CPython and HotSpot.

use super::guest::{Guest, Scenario, whole};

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

fn versions(guest: &Guest) -> &'static [u32] {
    if guest.release == "bookworm" { &[17] } else { &[21, 25] }
}

pub const JAVA: Scenario = Scenario {
    prepare: |lab, guest| {
        let home = lab.installed("openjdk-17/lib/jvm").unwrap();
        lab.run(&format!("{home}/bin/javac -d guest \"$PROGRAMS/java/Chain.java\""));
        // With one CPU the JVM would leave out its optimising compiler's usual collector.
        let line = |version| {
            format!(
                "record java{version} -F 199 -- /usr/lib/jvm/java-{version}-openjdk-arm64/bin/java \
                 -XX:ActiveProcessorCount=2 -cp /usr/bin demo.Chain 6000\n"
            )
        };
        versions(guest).iter().map(line).collect()
    },
    check: |lab, guest| {
        let chain = [
            "JavaThread::thread_main_inner",
            "java.lang.Thread.run",
            "demo.Chain.outer",
            "demo.Chain.middle",
        ];
        for version in versions(guest) {
            let recording = format!("java{version}");
            // The main thread interprets the JVM's start.
            whole(lab, &recording, "java", 95.0);
            let busy = whole(lab, &recording, "busy", 95.0);
            busy.expect_share(90.0, |stack| stack.passes_through(&chain));
            busy.through("demo.Chain.leaf").expect_share(99.0, |stack| {
                stack.has_call("demo.Chain.middle", "demo.Chain.small")
                    && stack.has_call("demo.Chain.small", "demo.Chain.leaf")
            });
        }
    },
};
