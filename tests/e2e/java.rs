//! HotSpot's frames, from JVMs started without flags.

use rustix::process::Signal;

use crate::harness::{Lab, Stack, Stacks, parse_script};

const CHAIN: [&str; 5] = [
    "java.lang.Thread.run",
    "demo.Chain.outer",
    "demo.Chain.middle",
    "demo.Chain.small",
    "demo.Chain.leaf",
];

const USUAL: [u32; 2] = [8, 25];
const OTHERS: [u32; 3] = [11, 17, 21];

fn home(lab: &Lab, version: u32) -> Option<String> {
    lab.installed(&format!("openjdk-{version}{}", if version == 8 { "" } else { "/lib/jvm" }))
}

/// A lab with a program compiled by the first JDK, and the home of each.
fn lab(program: &str, tools: &[&str], versions: &[u32]) -> Option<(Lab, Vec<String>)> {
    let lab = Lab::new(tools)?;
    let homes: Vec<_> = versions.iter().map(|&it| home(&lab, it)).collect::<Option<_>>()?;
    lab.run(&format!("{}/bin/javac -d . $PROGRAMS/java/{program}.java", homes[0]));
    Some((lab, homes))
}

/// Whether it leads from the C library's start of a thread through these functions.
fn descends(stack: &Stack, functions: &[&str]) -> bool {
    !stack.is_truncated()
        && stack.passes_through(&[&["JavaThread::thread_main_inner"], functions].concat())
}

#[test]
fn each_version_shows_its_chain_with_inlined_methods_and_lines() {
    expect_chain(&USUAL);
}

fn expect_chain(versions: &[u32]) {
    let Some((lab, homes)) = lab("Chain", &["go"], versions) else { return };
    for (home, &version) in homes.iter().zip(versions) {
        // Without tiers, whatever is inlined is C2's work.
        let collector = if version < 17 { "-XX:+UseConcMarkSweepGC" } else { "-XX:+UseZGC" };
        for flags in ["", "-XX:+UseParallelGC -XX:-TieredCompilation", collector] {
            println!("{home} {flags}");
            let recording =
                lab.record(&format!("-o out.pb.gz -- {home}/bin/java {flags} demo.Chain 1000"));
            let busy = recording.stacks.of("busy");
            busy.expect_share(95.0, |stack| descends(stack, &CHAIN[..3]));
            busy.expect_share(85.0, |stack| descends(stack, &CHAIN));
            let annotated = lab.run("perfkit convert out.pb.gz --annotate --format folded -o -");
            let inlined = Stacks::parse(&annotated.stdout).through("demo.Chain.small_[i]");
            assert!(inlined.total() * 2 > busy.total(), "{}", annotated.stdout);
            let places =
                [("demo.Chain.small", "Chain.java:27"), ("demo.Chain.middle", "Chain.java:31")];
            lab.expect_lines("out.pb.gz", &places);
        }
    }
}

#[test]
fn a_stack_leads_into_c_and_back() {
    expect_bridge(&USUAL);
}

fn expect_bridge(versions: &[u32]) {
    let Some((lab, homes)) = lab("Bridge", &["gcc"], versions) else { return };
    let headers = format!("-I{0}/include -I{0}/include/linux", homes[0]);
    lab.run(&format!("gcc -O2 -fomit-frame-pointer -shared -fPIC {headers} $PROGRAMS/java/bridge.c -o libbridge.so"));
    let down = [
        "demo.Bridge.cross",
        "demo.Bridge.down",
        "Java_demo_Bridge_down",
        "relay",
        "demo.Bridge.up",
    ];
    for home in homes {
        println!("{home}");
        let line = format!("-- {home}/bin/java -Djava.library.path=. demo.Bridge 700");
        let busy = lab.record(&line).stacks.of("busy");
        busy.expect_share(95.0, |stack| descends(stack, &down[..3]));
        busy.through("demo.Bridge.up").expect_share(99.0, |stack| descends(stack, &down));
    }
}

#[test]
fn blocked_threads_agree_with_jstack() {
    expect_jstack(&USUAL);
}

fn expect_jstack(versions: &[u32]) {
    let Some((lab, homes)) = lab("Job", &[], versions) else { return };
    for home in homes {
        let job = lab.start(&format!("{home}/bin/java demo.Job"));
        job.figure("ready");
        lab.record(&format!("--off-cpu --duration 0.3 -p {} -o out.txt", job.pid()));
        let samples = parse_script(&lab.read("out.txt"));
        let dump = lab.run(&format!("{home}/bin/jstack {}", job.pid())).stdout;
        for name in ["dozer", "contender", "waiter"] {
            let thread =
                dump.split("\n\n").find(|it| it.starts_with(&format!("\"{name}\""))).unwrap();
            let calls =
                thread.lines().filter_map(|line| line.strip_prefix("\tat ")?.split_once('('));
            // jstack adds a lambda's address to its name.
            let is_plain = |name: &&str| name.contains('.') && !name.contains("$$Lambda");
            let theirs = Vec::from_iter(calls.map(|(name, _)| name).filter(is_plain));
            let sample = samples.iter().find(|sample| sample.comm == name).unwrap();
            let java = sample.frames.iter().filter(|(_, module)| module.ends_with(".java"));
            let ours = Vec::from_iter(java.map(|(name, _)| &**name).filter(is_plain));
            assert!(ours.len() > 2 && ours == theirs, "{home}: {ours:?} are not {theirs:?}");
        }
    }
}

#[test]
fn code_that_takes_the_place_of_unloaded_code_has_its_own_name() {
    let Some((lab, homes)) = lab("Churn", &[], &[17, 21, 25]) else { return };
    for home in homes {
        let recording = lab.record(&format!("-- {home}/bin/java -Xlog:class+unload demo.Churn"));
        assert!(recording.run.stdout.contains("unloading class demo.Churn$M1001"));
        let stacks = recording.stacks.filter(|stack| stack.comm.starts_with("M1"));
        stacks.expect_share(100.0, |stack| {
            let mut made = stack.frames.iter().filter_map(|name| name.strip_prefix("demo.Churn$"));
            made.all(|name| name.starts_with(&stack.comm))
        });
        stacks.expect_share(90.0, |stack| stack.has(&format!("demo.Churn${}.run", stack.comm)));
    }
}

#[test]
fn hotspots_ranks_methods_by_phase_and_thread() {
    let Some((lab, homes)) = lab("Job", &[], &[21]) else { return };
    let home = &homes[0];
    let job = lab.start(&format!("{home}/bin/java demo.Job attempt_7_m_3"));
    job.figure("ready");
    lab.record(&format!(
        "--off-cpu --task 'attempt_\\w+' --duration 1 -p {} -o out.data",
        job.pid()
    ));
    lab.write(
        "phases.xml",
        "<phase><phasename>map</phasename><stack>demo.Job.map</stack>\
         <functions>demo.Job.order,</functions></phase>\
         <phase><phasename>reduce</phasename><stack>demo.Job.reduce</stack>\
         <functions>ArrayBlockingQueue.take,</functions></phase>",
    );
    let csv = lab.run("perfkit hotspots out.data --phases phases.xml --format csv").stdout;
    let rows = Vec::from_iter(csv.lines().map(|line| Vec::from_iter(line.split(','))));
    for (phase, thread, method) in [
        ("map", "mapper-1", "demo.Job.order"),
        ("map", "mapper-2", "demo.Job.order"),
        ("reduce", "reducer", "java.util.concurrent.ArrayBlockingQueue.take"),
    ] {
        let is_it =
            |row: &&Vec<_>| row[..3] == ["attempt_7_m_3", phase, thread] && row[8] == method;
        let row =
            rows.iter().find(is_it).unwrap_or_else(|| panic!("no {method} for {thread}: {csv}"));
        let [count, all] = [4, 9].map(|column| row[column].parse::<f64>().unwrap());
        assert!((800.0..1100.0).contains(&all) && count > all / 2.0, "{row:?}");
    }
}

#[test]
fn a_thread_has_its_whole_name() {
    expect_names(&USUAL);
}

fn expect_names(versions: &[u32]) {
    let Some((lab, homes)) = lab("Named", &["unshare", "perf"], versions) else { return };
    let names = ["order-dispatcher-1", "order-dispatcher-2", "a-thread-with-a-wide-name-*"];
    for (home, &version) in homes.iter().zip(versions) {
        let other = if version < 17 { "-XX:-UseCompressedOops" } else { "-XX:+UseZGC" };
        for (mode, flags) in [("--aggregate", other), ("-o out.data", "")] {
            let java = format!(
                "unshare --pid --fork {home}/bin/java {flags} demo.Named warming-up '{}'",
                names.join("' '")
            );
            let stacks = lab.record(&format!("{mode} -- {java}")).stacks.through("demo.Named.work");
            for name in names.map(|name| name.replace('*', "ö€")) {
                assert!(stacks.of(&name).total() > 100, "{version} {flags}: no {name}: {stacks}");
            }
        }
        assert!(lab.run("perf script -i out.data -F comm -G").stdout.contains(names[1]));
    }
}

#[test]
fn a_virtual_thread_has_the_callers_that_are_frozen() {
    expect_frozen_callers(25);
}

fn expect_frozen_callers(version: u32) {
    let Some((lab, homes)) = lab("Loom", &[], &[version]) else { return };
    let generational = if version == 21 { "-XX:+ZGenerational" } else { "" };
    // A short stack of compiled frames is thawed whole.
    for (flags, depth) in
        [("", 0), ("-Xint", 3), ("-XX:-Inline", 150), (&*format!("-XX:+UseZGC {generational}"), 3)]
    {
        println!("{version} {flags} {depth}");
        let line = format!("{}/bin/java {flags} demo.Loom 60000 {depth}", homes[0]);
        let program = lab.start(&line);
        program.figure("warm");
        let stacks = lab.record(&format!("--duration 1 -p {}", program.pid())).stacks;
        let calls = ["handleOrder", "d1", "d2", "d3"]
            .into_iter()
            .chain(std::iter::repeat_n("d4", depth + 1));
        let chain = Vec::from_iter(calls.chain(["spin"]).map(|name| format!("demo.Loom.{name}")));
        stacks.through("demo.Loom.spin").expect_share(95.0, |stack| {
            let carrier = [
                "java.util.concurrent.ForkJoinWorkerThread.run",
                "jdk.internal.vm.Continuation.run",
                "jdk.internal.vm.Continuation.enter",
            ];
            descends(stack, &carrier)
                && stack.frames.windows(chain.len()).any(|frames| frames == chain)
        });
    }
}

#[test]
#[ignore = "for `cargo xtask matrix`"]
fn all_other_versions_do_the_same() {
    for expect in [expect_chain, expect_bridge, expect_jstack, expect_names] {
        expect(&OTHERS);
    }
    expect_frozen_callers(21);
}

#[test]
fn an_unknown_version_is_refused_by_its_number() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(home) = home(&lab, 20) else { return };
    let said = lab.record(&format!("-- {home}/bin/javac -version")).run.stderr;
    assert_eq!(said.matches("a JVM (Java 20) shows only native frames").count(), 1, "{said}");
}

#[test]
fn no_stack_is_whole_without_its_java_frames() {
    let Some((lab, homes)) = lab("Chain", &[], &[21]) else { return };
    let home = &homes[0];
    // With frame pointers, the unwinder gets through Java's code without knowing it.
    let java = format!("{home}/bin/java -XX:+PreserveFramePointer demo.Chain 300");
    let program = lab.start(&format!("sh -c 'cat; exec {java}'"));
    let (recording, _) = lab.record_during(&format!("-p {}", program.pid()), |perfkit| {
        perfkit.signal(Signal::STOP);
        program.finish();
        perfkit.signal(Signal::CONT);
    });
    recording.stacks.of("busy").expect_share(95.0, Stack::is_truncated);
    assert!(recording.truncated["runtime_not_ready"] * 2 > recording.stacks.of("busy").total());
}
