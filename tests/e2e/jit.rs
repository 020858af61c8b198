//! Names that a JIT compiler publishes in `perf-PID.map` or a jitdump.

use crate::harness::{Lab, Recording, Stack};

/// Half of it is WebAssembly, which only a published name can name.
const NODE: &str = "$PROGRAMS/node/foreign.mjs 1500";

/// Records `jit.c`, after `publish` has run with the path of its map and the address of its code.
fn record(lab: &Lab, memory: &str, publish: &str) -> Recording {
    lab.write("inside.sh", &format!("mount -t tmpfs none /tmp; exec ./jit {memory} 200"));
    let program = lab.start("unshare --mount --pid --fork sh -e inside.sh");
    let (code, root) = (program.figure("code") as u64, format!("/proc/{}/root", program.pid()));
    lab.run(&format!("map={root}/tmp/perf-1.map code={code:x} pid={}; {publish}", program.pid()));
    let pid = lab.run(&format!("cat /proc/{0}/task/{0}/children", program.pid())).stdout;
    let (recording, _) = lab.record_with(&format!("-p {}", pid.trim()), |perfkit| {
        perfkit.wait_until_recording();
        program.finish().expect_status(0)
    });
    recording
}

#[test]
fn a_container_s_map_names_its_code_and_a_later_entry_wins() {
    let Some(lab) = Lab::with("jit", &["unshare"]) else { return };
    for memory in ["anonymous", "memfd", "shared", "sysv"] {
        let lines = r"%s 40 old\r\n\r\nnonsense\n0x%s 0x10 new one\r\n%s 10 unfinished";
        let recording = record(&lab, memory, &format!("printf '{lines}' $code $code $code > $map"));
        recording.stacks.expect_share(90.0, |stack| stack.descends(&["new one"]));
        assert!(!recording.run.stderr.contains("unnamed"), "{}", recording.run.stderr);
    }
}

#[test]
fn only_a_regular_file_of_the_process_s_user_counts() {
    let Some(lab) = Lab::with("jit", &["unshare"]) else { return };
    for publish in [
        "echo $code 10 planted > $map; chown 65534 $map",
        "echo $code 10 planted > $map.real; ln -s perf-1.map.real $map",
        "echo $code 10 planted > $map; touch -d yesterday $map",
        "mkfifo $map",
        "echo $code 10 planted > $map.real; touch $map
         nsenter -t $pid -m mount --bind /tmp/perf-1.map.real /tmp/perf-1.map",
    ] {
        println!("{publish}");
        let recording = record(&lab, "anonymous", publish);
        recording.stacks.through("planted").expect_none();
        recording.stacks.expect_share(90.0, |stack| stack.descends(&[]));
        assert!(recording.run.stderr.contains("in unnamed JIT code"), "{}", recording.run.stderr);
    }
}

#[test]
fn webassembly_is_named_by_either_file_and_otherwise_the_summary_names_the_flag() {
    let Some(lab) = Lab::new(&["node"]) else { return };
    let is_named = |stack: &Stack| {
        stack.frames.iter().any(|name| name.contains("wasm-function") || name.starts_with("JS:f-"))
    };
    // Node holds back its jitdump, so the frames must be named late.
    for (mode, flags) in [("", "--perf-basic-prof"), ("--aggregate", "--perf-prof")] {
        let node = format!("node {flags} {NODE}");
        lab.write("node.sh", &format!("{node} & wait; rm -f /tmp/perf-$!.map jit-$!.dump"));
        let stacks = lab.record(&format!("{mode} -- sh node.sh")).stacks;
        stacks.expect_share(25.0, is_named);
        stacks.filter(is_named).expect_share(95.0, |stack| stack.root() == "_start");
    }
    let said = lab.record(&format!("-- node {NODE}")).run.stderr;
    assert!(said.contains("--perf-basic-prof"), "{said}");
    assert!(lab.read("summary.json").contains(r#""unnamed_jit":{"Node.js":"#));
}

#[test]
fn the_agent_names_the_flag_once() {
    let Some(lab) = Lab::new(&["node"]) else { return };
    let said = lab.run(&format!("perfkit agent -F 999 --interval 100ms -- node {NODE}")).stderr;
    assert_eq!(said.matches("--perf-basic-prof").count(), 1, "{said}");
}

#[test]
fn an_address_that_is_reused_has_the_name_of_its_time_or_none() {
    let Some(lab) = Lab::with("recompile", &[]) else { return };
    // The share that is named before and after the change.
    for (flags, file, shares) in
        [("", "dump", [90.0, 90.0]), ("", "map", [0.0, 80.0]), ("--aggregate", "dump", [0.0, 0.0])]
    {
        let Recording { stacks, run, .. } =
            lab.record(&format!("{flags} -- ./recompile {file} 300 first second"));
        lab.run(&format!("rm -f /tmp/perf-{}.map", run.figure("pid")));
        let turns = [("early", "first", "second"), ("late", "second", "first")];
        for ((caller, own, other), share) in turns.into_iter().zip(shares) {
            stacks.through(caller).through(other).expect_none();
            stacks.through(caller).expect_share(share, |stack| stack.has(own));
            let named = stacks.through(own).total();
            println!("{file} {flags}: {named} of {} are {own}", stacks.through(caller).total());
        }
        let is_unnamed = stacks.through("[unknown]").total() * 50 > stacks.total();
        assert!(!is_unnamed || run.stderr.contains("reused addresses"), "{}", run.stderr);
    }
}
