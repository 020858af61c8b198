//! Go programs have whole, named stacks, however they were linked and whichever stack they are on.

use crate::harness::{Lab, Stack, Stacks};

const STRIPPED: &str = "-ldflags='-s -w'";
const MAIN: [&str; 3] = ["runtime.goexit", "runtime.main", "main.main"];

fn build(program: &str, flags: &str) -> Option<Lab> {
    let lab = Lab::new(&["go", "gcc", "ld.lld"])?;
    lab.run(&format!("CGO_ENABLED=1 CC=gcc go build {flags} \"$PROGRAMS/{program}.go\""));
    Some(lab)
}

/// Requires whole stacks.
#[track_caller]
fn record(lab: &Lab, program: &str, arguments: &str) -> Stacks {
    let stacks = lab.record(&format!("-F 2999 -- ./{program} {arguments}")).stacks.of(program);
    stacks.expect_share(99.5, |stack| stack.root() != "[truncated]");
    stacks
}

fn from_main(stack: &Stack, calls: &[&str]) -> bool {
    stack.frames.iter().take(MAIN.len()).eq(MAIN) && stack.passes_through(calls)
}

#[test]
fn inlined_functions_are_named_however_the_program_is_linked() {
    for flags in [
        "",
        STRIPPED,
        "-buildmode=pie -ldflags='-s -w'",
        "-buildmode=pie -ldflags='-s -w -linkmode=external'",
        "-buildmode=pie -ldflags='-s -w -linkmode=external -extldflags=-fuse-ld=lld'",
    ] {
        let Some(lab) = build("goroutines", flags) else { return };
        let stacks = record(&lab, "goroutines", "compute");
        stacks.expect_share(90.0, |stack| from_main(stack, &["main.compute"]));
        stacks.expect_share(30.0, |stack| stack.has_call("main.compute", "main.inlined"));
    }
}

#[test]
fn a_stripped_program_has_its_source_lines() {
    let Some(lab) = build("goroutines", STRIPPED) else { return };
    lab.run("perfkit record -o out.pb.gz -- ./goroutines compute");
    let listing = lab.run("go tool pprof -symbolize=none -raw out.pb.gz").stdout;
    let source = include_str!("../programs/goroutines.go");
    for (function, code) in [("main.inlined", "return x * x"), ("main.compute", "+= inlined(i)")] {
        let line = 1 + source.lines().position(|line| line.contains(code)).unwrap();
        let place = format!("/goroutines.go:{line}");
        assert!(listing.lines().any(|l| l.contains(function) && l.contains(&place)), "{listing}");
    }
}

#[test]
fn the_vdso_leads_back_to_the_goroutine() {
    let Some(lab) = build("goroutines", STRIPPED) else { return };
    record(&lab, "goroutines", "clock").expect_share(50.0, |stack| {
        from_main(stack, &["main.clock", "time.Now"]) && !stack.leaf().starts_with("time.")
    });
}

#[test]
fn the_collector_leads_back_from_the_system_stack() {
    let Some(lab) = build("goroutines", STRIPPED) else { return };
    let calls = ["runtime.goexit", "runtime.gcBgMarkWorker", "runtime.systemstack"];
    record(&lab, "goroutines", "collect").expect_share(3.0, |stack| stack.passes_through(&calls));
}

#[test]
fn the_scheduler_and_stack_growth_have_roots_of_their_own() {
    let Some(lab) = build("goroutines", STRIPPED) else { return };
    let stacks = record(&lab, "goroutines", "schedule");
    stacks.through("runtime.park_m").expect_share(99.0, |stack| stack.root() == "runtime.mcall");
    let growth = stacks.through("runtime.newstack");
    growth.expect_share(99.0, |stack| stack.root() == "runtime.morestack");
}

#[test]
fn a_signal_handler_leads_to_the_code_that_it_interrupted() {
    let Some(lab) = build("goroutines", STRIPPED) else { return };
    let handlers = record(&lab, "goroutines", "signal").through("runtime.sighandler");
    handlers.expect_share(90.0, |stack| from_main(stack, &["main.signal", "runtime.sigtramp"]));
}

#[test]
fn calls_between_go_and_c_are_followed_both_ways() {
    let Some(lab) = build("crossing", "") else { return };
    let stacks = record(&lab, "crossing", "");
    let callbacks = stacks.through("main.backInGo");
    let calls = ["runtime.cgocall", "runtime.asmcgocall", "in_c", "crosscall2", "main.backInGo"];
    callbacks.filter(|stack| !stack.has("c_thread")).expect_share(99.0, |s| from_main(s, &calls));
    callbacks.expect_share(20.0, |stack| stack.passes_through(&["c_thread", "in_c", "crosscall2"]));
}
