//! V8's frames, from a Node.js that has no flag for them.

use crate::harness::{Lab, Recording, Stack};

const CHAIN: [&str; 4] = ["main", "Cart.total", "Builtins_MapPrototypeForEach", "größe"];
/// The flags that keep a hot function in each tier. Only TurboFan always asks for positions.
const TIERS: [(&str, &str); 4] = [
    ("interpreted", "--no-opt --no-maglev --no-sparkplug --no-enable-lazy-source-positions"),
    ("baseline", "--no-opt --no-maglev --always-sparkplug --no-enable-lazy-source-positions"),
    ("Maglev", "--no-turbofan --maglev --no-enable-lazy-source-positions"),
    ("TurboFan", "--no-maglev"),
];
const USUAL: u32 = 24;
const OTHERS: [u32; 5] = [18, 20, 22, 25, 26];

fn node(lab: &Lab, version: u32) -> Option<String> {
    lab.installed(&format!("nodejs-{version}/bin/node"))
}

fn expect_every_tier(version: u32) {
    let Some(lab) = Lab::new(&["go"]) else { return };
    let Some(node) = node(&lab, version) else { return };
    for (tier, flags) in TIERS.into_iter().filter(|(tier, _)| *tier != "Maglev" || version >= 24) {
        println!("{version}, {tier}");
        // Maglev describes its code only from Node.js 25 on.
        let is_described = tier != "Maglev" || version >= 25;
        let inlining = if is_described { "" } else { "--no-maglev-inlining" };
        let flags = if version == 18 { flags.replace("--no-maglev", "") } else { flags.into() };
        let line = format!("{node} {flags} {inlining} $PROGRAMS/node/chain.mjs 60000");
        let stacks = lab.record_warm("-o out.pb.gz", &line).stacks;
        let main = stacks.through("node::Start");
        stacks.expect_share(98.0, Stack::is_whole_and_named);
        main.expect_share(95.0, |it| {
            it.root() == "_start" && CHAIN.windows(2).all(|pair| it.has_call(pair[0], pair[1]))
        });
        let spinning = main.through("spin");
        spinning
            .expect_share(70.0, |it| it.has_call("größe", "heavy") && it.has_call("heavy", "spin"));
        spinning
            .expect_share(20.0, |it| it.has_call("größe", "light") && it.has_call("light", "spin"));
        assert!(spinning.total() * 10 > main.total() * 9, "{main}");
        let places =
            [("spin", "chain.mjs:6"), ("heavy", "chain.mjs:11"), ("Cart.total", "chain.mjs:30")];
        let first_lines =
            [("spin", "chain.mjs:5"), ("heavy", "chain.mjs:10"), ("Cart.total", "chain.mjs:29")];
        lab.expect_lines("out.pb.gz", if is_described { &places } else { &first_lines });
    }
}

fn expect_bridge(version: u32) {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    let Some(node) = node(&lab, version) else { return };
    let flags =
        format!("-O2 -fomit-frame-pointer -shared -fPIC -I$(dirname {node})/../include/node");
    lab.run(&format!("gcc {flags} $PROGRAMS/node/bridge.c -o bridge.node"));
    let stacks = lab.record_warm("", &format!("{node} $PROGRAMS/node/bridge.mjs 60000")).stacks;
    let down = ["start_thread", "node::worker::Worker::Run", "cross", "down", "relay"];
    stacks.expect_share(95.0, |stack| stack.is_whole_and_named() && stack.passes_through(&down));
    stacks.expect_share(10.0, |stack| stack.passes_through(&["relay", "napi_call_function", "up"]));
}

fn expect_churn(version: u32) {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(node) = node(&lab, version) else { return };
    let flags = "--expose-gc --stress-compaction --no-compilation-cache";
    let stacks = lab.record(&format!("-- {node} {flags} $PROGRAMS/node/churn.mjs")).stacks;
    let made = |stack: &Stack| stack.frames.iter().any(|name| name.starts_with("made_"));
    stacks.filter(made).expect_share(100.0, |stack| stack.has(&stack.comm));
    stacks.filter(|stack| stack.comm.starts_with("made_")).expect_share(50.0, made);
}

fn expect_foreign_code(version: u32) {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(node) = node(&lab, version) else { return };
    let stacks = lab.record_warm("", &format!("{node} $PROGRAMS/node/foreign.mjs 60000")).stacks;
    stacks.expect_share(98.0, |stack| !stack.is_truncated());
    stacks
        .expect_share(30.0, |it| it.root() == "_start" && it.passes_through(&["match", "RegExp"]));
    stacks.expect_share(30.0, |it| {
        it.root() == "_start" && it.passes_through(&["count", "[unknown]"])
    });
}

#[test]
fn each_tier_shows_the_same_chain_with_its_lines() {
    expect_every_tier(USUAL);
}

#[test]
fn a_worker_s_stack_leads_into_an_addon_and_back() {
    expect_bridge(USUAL);
}

#[test]
fn a_function_never_gets_the_name_of_one_that_was_collected() {
    expect_churn(USUAL);
}

#[test]
fn stacks_lead_through_regular_expressions_and_webassembly() {
    expect_foreign_code(USUAL);
}

#[test]
#[ignore = "for `cargo xtask matrix`"]
fn all_other_versions_do_the_same() {
    for expect in [expect_every_tier, expect_bridge, expect_churn, expect_foreign_code] {
        OTHERS.into_iter().for_each(expect);
    }
}

#[test]
fn a_contained_program_has_the_names_of_its_own_backtrace_on_either_back_end() {
    let Some(lab) = Lab::new(&["unshare"]) else { return };
    let Some(node) = node(&lab, USUAL) else { return };
    let inside = format!(
        "mount -t tmpfs none app; cp $PROGRAMS/node/chain.mjs app; exec {node} --no-maglev app/chain.mjs 60000 trace > trace"
    );
    lab.run("mkdir app");
    lab.write("inside.sh", &inside);
    let program =
        lab.start("unshare --mount --pid --fork --kill-child --mount-proc sh -e inside.sh");
    program.wait_until("it is warm", || lab.has("trace") && lab.read("trace").contains("warm"));
    let trace = lab.read("trace");
    let calls =
        trace.lines().filter_map(|line| line.trim().strip_prefix("at ")?.split_once(" (file:"));
    let own = Vec::from_iter(calls.map(|(name, _)| name).rev());
    assert_eq!(own.len(), 3, "{trace}");
    for backend in ["ebpf", "perf-event"] {
        let recording =
            lab.record(&format!("--backend {backend} --duration 1.5 -p {}", program.pid()));
        recording
            .stacks
            .expect_share(95.0, |stack| stack.is_whole_and_named() && stack.passes_through(&own));
    }
}

#[test]
fn an_unknown_version_has_native_stacks_and_one_warning() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(node) = node(&lab, 16) else { return };
    let once = format!("{node} $PROGRAMS/node/chain.mjs 300");
    lab.write("twice.sh", &format!("{once}; {once}"));
    let Recording { stacks, run, .. } = lab.record("-- sh twice.sh");
    assert_eq!(
        run.stderr.matches("a Node.js (V8 9.4) shows only native frames").count(),
        1,
        "{}",
        run.stderr
    );
    stacks.through("spin").expect_none();
    stacks.expect_share(50.0, |stack| stack.passes_through(&["node::Start", "[unknown]"]));
}
