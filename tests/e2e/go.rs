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

/// `go` is a command.
fn expect_labels(go: &str) {
    let Some(lab) = Lab::new(&["go"]) else { return };
    lab.run(&format!("env -u GOROOT CGO_ENABLED=0 {go} build {STRIPPED} \"$PROGRAMS/tenants.go\""));
    let long = "x".repeat(64);
    let tenants =
        [("main.forAcme", "acme"), ("main.forZenith", "zénith \"2\""), ("main.forLongName", &long)];
    for command in ["record -o out.parquet", "agent -F 999 --store out.parquet --label route=mine"]
    {
        lab.run(&format!(
            "rm -rf out.parquet; perfkit {command} --go-labels tenant,route -- ./tenants 300"
        ));
        let with = |label: &str| {
            Stacks::parse(
                &lab.run(&format!("perfkit convert out.parquet {label} --format folded -o -"))
                    .stdout,
            )
        };
        let all = with("");
        for (function, tenant) in tenants {
            let own = with(&format!("--label 'tenant={tenant}'"));
            own.expect_share(98.0, |stack| stack.has(function));
            assert!(own.total() * 100 >= all.through(function).total() * 95, "{go}: {own}{all}");
        }
        let route = with(if command.contains("mine") {
            "--label route=mine"
        } else {
            "--label route=/cart"
        });
        assert!(route.through("main.forAcme").total() > 0);
        lab.run("perfkit convert out.parquet -o out.pb.gz");
        let tags = lab.run("go tool pprof -tags out.pb.gz").stdout;
        assert!(
            tags.contains("acme") && !tags.contains("hunter2") && !tags.contains("tenants:"),
            "{tags}"
        );
    }
    for key in ["pod", "service.name", "k8s.pod.uid"] {
        lab.attempt(&format!("perfkit record --go-labels {key} -- true"))
            .expect_wrong_usage(&[key, "own labels"]);
    }
    lab.run("perfkit record -o out.pb.gz -- ./tenants 50");
    assert!(!lab.run("go tool pprof -tags out.pb.gz").stdout.contains("acme"));
}

#[test]
fn only_the_labels_that_are_named_are_on_a_goroutine_s_samples() {
    expect_labels("go");
}

#[test]
#[ignore = "for `cargo xtask matrix`"]
fn older_versions_have_their_labels_too() {
    let Some(lab) = Lab::new(&[]) else { return };
    for minor in 18..=25 {
        lab.installed(&format!("go-nocgo-1.{minor}/bin/go")).inspect(|go| expect_labels(go));
    }
}
