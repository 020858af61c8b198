//! Ruby's frames, from an interpreter that has no flag for them.

use crate::harness::{Chain, Lab, Stack};

pub const CHAIN: Chain = Chain {
    callers: &[
        "Object#work",
        "Shop::Cart#total",
        "Hash#each_value",
        "rb_hash_foreach",
        "block in Shop::Cart#total",
        "Shop::Cart#größe",
    ],
    heavy: "Shop::Cart#heavy",
    light: "Shop::Cart#light",
    traced: |line| Some(line.strip_prefix("at ")?.rsplit_once(' ')?.0.into()),
};
const USUAL: &str = "3.4";
const OTHERS: [&str; 4] = ["3.1", "3.2", "3.3", "4.0"];
const PROGRAM: &str = "$PROGRAMS/ruby/chain.rb";

/// Each way to run a version, without the symbols that a distribution strips.
fn rubies(lab: &Lab, version: &str) -> Vec<String> {
    let Some(home) = lab.installed(&format!("ruby-{version}")) else { return Vec::new() };
    lab.run(&format!("strip -o libruby.so.{version} {home}/lib/libruby.so.{version}"));
    let ruby = format!(
        "env LD_PRELOAD=./libruby.so.{version} LD_LIBRARY_PATH={home}/lib {home}/bin/ruby --disable-gems"
    );
    // conda-forge has built 3.2 without YJIT.
    let compiled = (version != "3.2").then(|| format!("{ruby} --yjit"));
    compiled.into_iter().chain([ruby]).collect()
}

fn expect_chain(version: &str) {
    let Some(lab) = Lab::new(&["go", "strip", "unshare"]) else { return };
    for ruby in rubies(&lab, version) {
        CHAIN.expect_backtrace(&lab, "", &format!("{ruby} {PROGRAM}"));
        let lines = [
            ("Shop::Cart#größe", "chain.rb:17"),
            ("Shop::Cart#total", "chain.rb:21"),
            ("Object#work", "chain.rb:32"),
        ];
        lab.expect_lines("out.pb.gz", &lines);
    }
}

fn expect_other_stacks(version: &str) {
    let Some(lab) = Lab::new(&["strip"]) else { return };
    let Some(ruby) = rubies(&lab, version).into_iter().next() else { return };
    for (place, root) in
        [("thread", "start_thread"), ("fiber", "block in <main>"), ("fork", "Kernel#fork")]
    {
        println!("{version}, {place}");
        let stacks = lab.record_warm("", &format!("{ruby} {PROGRAM} 60000 {place}")).stacks;
        CHAIN.expect(&stacks.through("Object#work"));
        let spinning = stacks.through("Shop.spin");
        spinning.expect_share(100.0, |stack| stack.passes_through(&[root, "Object#work"]));
        // The rest is the kernel's, which forks and ends each worker.
        assert!(spinning.total() * 4 > stacks.total(), "{stacks}");
    }
    Chain::expect_asleep(
        &lab,
        &format!("{ruby} {PROGRAM}"),
        &["<main>", "Object#nap", "Kernel#sleep"],
    );
}

fn expect_order(version: &str) {
    let Some(lab) = Lab::new(&["strip"]) else { return };
    for ruby in rubies(&lab, version) {
        let stacks = lab.record_warm("", &format!("{ruby} $PROGRAMS/ruby/blocks.rb")).stacks;
        stacks.expect_share(98.0, |stack| !stack.is_truncated());
        let whole = stacks.filter(|stack| !stack.is_truncated());
        let outer =
            ["<main>", "Walk#outer", "Hash#each_value", "rb_hash_foreach", "block in Walk#outer"];
        let inner = ["Walk#inner", "Hash#each_key", "rb_hash_foreach", "block in Walk#inner"];
        let count = |stack: &Stack, name| stack.frames.iter().filter(|it| *it == name).count();
        whole
            .through("block in Walk#inner")
            .expect_share(100.0, |it| it.passes_through(&[&outer[..], &inner].concat()));
        whole.through("block (3 levels) in Walk#saved").expect_none();
        whole.through("block (2 levels) in Walk#saved").expect_share(100.0, |it| {
            it.has_call("<main>", "Walk#saved")
                && count(it, "Walk#saved") == 1
                && it.has("Integer#times")
        });
    }
}

fn expect_churn(version: &str) {
    let Some(lab) = Lab::new(&["strip"]) else { return };
    let Some(ruby) = rubies(&lab, version).pop() else { return };
    let stacks = lab.record(&format!("-- {ruby} $PROGRAMS/ruby/churn.rb")).stacks;
    let made = |stack: &Stack| stack.frames.iter().any(|name| name.starts_with("made_"));
    stacks.filter(made).expect_share(100.0, |stack| stack.has(&stack.comm));
    stacks.filter(|stack| stack.comm.starts_with("made_")).expect_share(30.0, made);
}

#[test]
fn with_and_without_yjit_a_stripped_interpreter_has_its_own_backtrace() {
    expect_chain(USUAL);
}

#[test]
fn threads_fibers_forked_workers_and_waits_have_their_frames() {
    expect_other_stacks(USUAL);
}

#[test]
fn each_block_is_below_the_native_frame_that_runs_it() {
    expect_order(USUAL);
}

#[test]
fn a_method_never_gets_the_name_of_one_that_was_collected() {
    expect_churn(USUAL);
}

#[test]
fn one_that_has_freed_its_heap_is_not_taken_for_an_unknown_build() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    let Some(ruby) = lab.installed(&format!("ruby-{USUAL}/bin/ruby")) else { return };
    lab.build("lingering.c", "-shared -fPIC");
    let recording = lab.record_warm("", &format!("env LD_PRELOAD=./lingering {ruby} -e 1"));
    assert!(!recording.run.stderr.contains("Ruby"), "{}", recording.run.stderr);
    recording.stacks.expect_share(98.0, |stack| stack.passes_through(&["exit", "linger"]));
}

#[test]
#[ignore = "for `cargo xtask matrix`"]
fn all_other_versions_do_the_same() {
    for expect in [expect_chain, expect_other_stacks, expect_order, expect_churn] {
        OTHERS.into_iter().for_each(expect);
    }
    let Some(lab) = Lab::new(&["ruby", "unshare"]) else { return };
    CHAIN.expect_backtrace(&lab, "", &format!("ruby {PROGRAM}"));
}

#[test]
#[ignore = "for `cargo xtask matrix`"]
fn an_unknown_version_has_native_stacks_and_one_warning() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(ruby) = lab.installed("ruby-2.7/bin/ruby") else { return };
    let recording = lab.record(&format!("-- {ruby} -e '10_000_000.times {{}}'"));
    let said = recording.run.stderr;
    assert_eq!(said.matches("a Ruby (2.7) shows only native frames").count(), 1, "{said}");
    recording.stacks.expect_share(50.0, |stack| stack.has("rb_vm_exec") && !stack.has("<main>"));
}
