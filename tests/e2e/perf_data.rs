//! Reading what `perf record` writes, checked against `perf script`.

use std::collections::BTreeMap;

use crate::harness::{Lab, Stacks};

const RECORD: &str = "perf record -q -e cpu-clock -F 999";

/// `./app` spends its time in `main`, `outer` and `leaf`, which makes system calls.
fn lab(flags: &str) -> Option<Lab> {
    let lab = Lab::new(&["gcc", "perf"])?;
    build(&lab, flags);
    Some(lab)
}

fn build(lab: &Lab, flags: &str) {
    lab.run(&format!("gcc \"$PROGRAMS/nested.c\" -o app {flags}"));
}

fn folded(lab: &Lab, line: &str) -> Stacks {
    lab.run(&format!("{line} -o out.folded"));
    Stacks::parse(&lab.read("out.folded"))
}

fn expect_named(stacks: &Stacks) {
    stacks.of("app").expect_share(80.0, |stack| stack.has("main"));
    assert!(stacks.filter(|stack| stack.has_call("outer", "leaf")).total() > 0, "{stacks}");
}

/// Counts by the program's own functions and the kernel's entry, which both tools name alike.
fn summary(stacks: &Stacks) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for stack in &stacks.0 {
        let names = ["main", "outer", "leaf", "do_syscall_64"].map(|name| stack.has(name));
        *counts.entry(format!("{} {names:?}", stack.comm)).or_default() += stack.count;
    }
    counts
}

#[test]
fn frame_pointer_stacks_agree_with_perf_script() {
    let Some(lab) = lab("") else { return };
    for flags in
        ["-o a.data", "-z -o a.data", "-e task-clock -o a.data", "-o - >a.data", "-z -o - >a.data"]
    {
        lab.run(&format!(
            "rm -f a.data; {RECORD} -g {flags} -- sh -c './app 100 & ./app 100; wait'"
        ));
        lab.run("perf script -i a.data >a.txt");
        let theirs = summary(&folded(&lab, "perfkit convert a.txt"));
        for line in ["perfkit convert a.data", "gzip <a.data | perfkit convert -"] {
            let ours = folded(&lab, line);
            assert_eq!(summary(&ours), theirs, "{flags}: {line}");
            expect_named(&ours);
            assert!(ours.through("do_syscall_64").total() > 0);
        }
    }
}

#[test]
fn copied_stacks_are_unwound_or_marked_as_truncated() {
    let Some(lab) = lab("-O2 -fomit-frame-pointer") else { return };
    lab.run(&format!("{RECORD} --call-graph dwarf -o a.data ./app 200"));
    let stacks = folded(&lab, "perfkit convert a.data");
    expect_named(&stacks);
    stacks.through("leaf").expect_share(99.0, |stack| stack.root() == "_start");
    lab.run("perf script -i a.data -G -F tid >a.txt");
    assert_eq!(stacks.total(), lab.read("a.txt").lines().count() as u64);

    lab.run(&format!("{RECORD} --call-graph dwarf,16 -o a.data ./app 100"));
    let stacks = folded(&lab, "perfkit convert a.data");
    stacks.through("leaf").expect_share(100.0, |stack| stack.root() == "[truncated]");
}

#[test]
fn another_build_gives_no_names_but_a_copy_in_the_cache_does() {
    let Some(lab) = lab("") else { return };
    lab.run(&format!(
        "{RECORD} -g -N -o plain.data ./app 100; {RECORD} -g -o - ./app 100 >piped.data"
    ));
    lab.run("perf --buildid-dir $PWD/saved buildid-cache --add app");
    build(&lab, "-Wl,--build-id=0x0123456789abcdef");
    for file in ["plain.data", "piped.data"] {
        let stacks = folded(&lab, &format!("perfkit convert {file} 2>messages"));
        stacks.through("outer").expect_none();
        stacks.of("app").expect_share(50.0, |stack| stack.has("[app]"));
        assert!(lab.read("messages").contains("not the build that was recorded"));
    }
    expect_named(&folded(&lab, "PERF_BUILDID_DIR=saved perfkit convert plain.data"));
}

#[test]
fn a_killed_recording_gives_its_samples_with_a_warning() {
    let Some(lab) = lab("") else { return };
    // The shell is perf's child, and outlives the program.
    lab.attempt(&format!("{RECORD} -g -m 2 -o a.data -- sh -c './app 400; kill -9 $PPID'"));
    expect_named(&folded(&lab, "perfkit convert a.data 2>messages"));
    assert!(lab.read("messages").contains("a.data is cut off"));
}

#[test]
fn perfkits_own_file_keeps_its_names_when_the_program_is_gone() {
    let Some(lab) = lab("-O2") else { return };
    lab.run("perfkit record -o a.data -o a.folded -- ./app 200 && rm app");
    expect_named(&folded(&lab, "perfkit convert a.data"));
    assert_eq!(lab.read("out.folded"), lab.read("a.folded"));
}
