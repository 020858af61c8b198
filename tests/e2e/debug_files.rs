//! Stripped programs get their names back from debug files, and bad ones cost nothing else.

use crate::harness::{Lab, Stack, Stacks};

const STRIP: &str = "objcopy --only-keep-debug --compress-debug-sections split split.debug
    strip split";

fn is_named(stack: &Stack) -> bool {
    stack.passes_through(&["main", "burn"]) && (stack.has("heavy") || stack.has("light"))
}

fn is_nameless(stack: &Stack) -> bool {
    stack.has("[split]") && !stack.has("main")
}

/// Has `split` without symbols, and `split.debug`.
fn stripped(flags: &str, tools: &[&str]) -> Option<Lab> {
    let lab = Lab::new(&[tools, &["gcc", "objcopy"]].concat())?;
    lab.build("split.c", &format!("-g {flags}"));
    lab.run(STRIP);
    Some(lab)
}

fn record(lab: &Lab) -> Stacks {
    lab.record("-- ./split 150").stacks.of("split")
}

/// Runs a script that records to `out.folded`, in a network with only loopback.
fn record_offline(lab: &Lab, script: &str) -> (Stacks, String) {
    let start = "ip link set lo up; unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
        export DEBUGINFOD_URLS=http://127.0.0.1:8002/ DEBUGINFOD_CACHE_PATH=$PWD/cache";
    lab.write("offline.sh", &format!("{start}\n{script}"));
    let stderr = lab.run("unshare --net sh -e offline.sh").stderr;
    (Stacks::parse(&lab.read("out.folded")).of("split"), stderr)
}

#[test]
fn inlined_functions_are_frames_unless_refused() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    for flags in ["-gdwarf-4", "-gdwarf-5 -gz"] {
        lab.build("split.c", flags);
        let stacks = lab.record("--annotate -- ./split 150").stacks.through("heavy");
        let inlined =
            |s: &Stack| s.has_call("heavy", "burn_[i]") && s.has_call("burn_[i]", "spin_[i]");
        stacks.expect_share(80.0, inlined);
    }
    let stacks = lab.record("--no-inline -- ./split 150").stacks.through("heavy");
    stacks.expect_share(80.0, |stack| stack.leaf() == "heavy");
}

#[test]
fn pprof_shows_source_lines() {
    let Some(lab) = Lab::new(&["gcc", "go"]) else { return };
    lab.build("split.c", "-g");
    lab.record("-o out.pb.gz -- ./split 150");
    let line = lab.run("grep -n 'long heavy' \"$PROGRAMS/split.c\" | cut -d: -f1").stdout;
    lab.expect_lines("out.pb.gz", &[("heavy", &format!("programs/split.c:{}", line.trim()))]);
}

#[test]
fn a_debug_link_is_followed_only_to_the_file_of_the_same_build() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let Some(lab) = stripped(flags, &[]) else { return };
        lab.run(
            "objcopy --add-gnu-debuglink=split.debug split; mkdir .debug; mv split.debug .debug",
        );
        record(&lab).expect_share(85.0, is_named);
        lab.build("split.c", &format!("-g -O1 {flags} -o .debug/split.debug"));
        record(&lab).expect_share(85.0, is_nameless);
    }
}

#[test]
fn a_containers_debug_file_is_found_by_build_id_and_never_outside_its_root() {
    let Some(lab) = stripped("-static -Wl,--build-id=0xabcdef0123456789", &[]) else { return };
    let link = "root/usr/lib/debug/.build-id/ab/cdef0123456789.debug";
    lab.run(&format!("mkdir -p $(dirname {link}); cp split split.debug root"));
    let record = |setup: &str| {
        lab.run(&format!("rm -f {link}; {setup} {link}"));
        lab.record("-- chroot root /split 400").stacks.of("split")
    };
    record("ln -s /split.debug").expect_share(85.0, is_named);
    record("ln -s $PWD/split.debug").expect_share(85.0, is_nameless);
    record("mkfifo").expect_share(85.0, is_nameless);
}

#[test]
fn mini_debug_info_gives_symbols() {
    let Some(lab) = stripped("", &["xz"]) else { return };
    lab.run("objcopy --strip-debug split.debug mini && xz mini");
    lab.run("objcopy --add-section .gnu_debugdata=mini.xz split");
    record(&lab).expect_share(50.0, |stack| stack.has_call("main", "heavy"));
    lab.run("head -c 200M /dev/zero | xz -0 > bomb.xz");
    lab.run("objcopy --update-section .gnu_debugdata=bomb.xz split");
    record(&lab).expect_share(85.0, is_nameless);
}

#[test]
fn what_dwz_moved_to_a_shared_file_is_found() {
    let Some(lab) = Lab::new(&["gcc", "dwz"]) else { return };
    lab.build("split.c", "-g");
    lab.run("cp split twin && dwz -m shared.debug split twin");
    record(&lab).expect_share(85.0, is_named);
}

#[test]
fn debuginfod_names_a_short_recording_and_fills_the_cache() {
    let Some(lab) = stripped("-Wl,--build-id=0xfeed0123", &["debuginfod", "debuginfod-find", "ip"])
    else {
        return;
    };
    const RECORD: &str = "perfkit record -o out.folded -- ./split 150";
    let serve = "mkdir served; mv split.debug served
        env -u DEBUGINFOD_URLS debuginfod -F -p 8002 -d :memory: served 2>server.log &
        until DEBUGINFOD_CACHE_PATH=$PWD/probe debuginfod-find debuginfo feed0123 >/dev/null 2>&1
        do rm -rf probe; kill -0 $!; sleep 0.1; done";
    let script = format!(
        "{serve}\nDEBUGINFOD_MAXSIZE=100 {RECORD}\ntest ! -e cache/feed0123/debuginfo\n{RECORD}"
    );
    let (stacks, stderr) = record_offline(&lab, &script);
    stacks.expect_share(85.0, is_named);
    assert!(stderr.contains("raise DEBUGINFOD_MAXSIZE"), "{stderr}");

    // There is no server now, so both of these can only have used the cache.
    let script = format!("debuginfod-find debuginfo feed0123\n{RECORD}");
    record_offline(&lab, &script).0.expect_share(85.0, is_named);
    lab.run(": > cache/feed0123/debuginfo");
    let (stacks, stderr) = record_offline(&lab, RECORD);
    stacks.expect_share(85.0, is_nameless);
    assert!(!stderr.contains("feed0123"), "a known miss was asked for again: {stderr}");
}

#[test]
fn debuginfod_s_variables_mean_what_they_do_to_elfutils() {
    let Some(lab) = stripped("-Wl,--build-id=0xfeed0123", &["ip", "python3"]) else { return };
    lab.run("mkdir -p served/buildid/feed0123; mv split.debug served/buildid/feed0123/debuginfo");
    lab.write("headers", "X-Key: s3cret\r\n");
    lab.write(
        "server.py",
        "from http.server import *
class Guard(SimpleHTTPRequestHandler):
    def do_GET(self): super().do_GET() if self.headers['X-Key'] == 's3cret' else self.send_error(403)
HTTPServer(('127.0.0.1', 8002), Guard).serve_forever()",
    );
    let serve = "rm -rf cache; (cd served; exec python3 ../server.py 2>/dev/null) &
        until ss -ltn | grep -q :8002; do kill -0 $!; sleep 0.1; done";
    for (variables, has_names) in [
        ("", false),
        ("DEBUGINFOD_HEADERS_FILE=headers DEBUGINFOD_TIMEOUT=0 DEBUGINFOD_MAXSIZE=0", true),
        ("DEBUGINFOD_URLS=\"ima:enforcing file:///none ima:ignore file://$PWD/served\"", true),
        ("DEBUGINFOD_URLS=\"ima:enforcing file://$PWD/served\"", false),
    ] {
        let script = format!("{serve}\n{variables} perfkit record -o out.folded -- ./split 150");
        record_offline(&lab, &script)
            .0
            .expect_share(85.0, if has_names { is_named } else { is_nameless });
    }
}

#[test]
fn debuginfod_is_not_asked_about_a_go_program_that_names_itself() {
    let Some(lab) = stripped("-Wl,--build-id=0xfeed0123", &["go", "ip"]) else { return };
    lab.run("go build -ldflags='-s -w -B 0xfeed0456' \"$PROGRAMS/goroutines.go\"");
    let script = "perfkit -v record -o out.folded -- sh -c './split 100; ./goroutines compute'";
    let (_, stderr) = record_offline(&lab, script);
    assert!(stderr.contains("feed0123") && !stderr.contains("feed0456"), "{stderr}");
    assert!(lab.read("out.folded").contains("main.compute"));
}

#[test]
fn a_debuginfod_that_hangs_costs_only_its_names() {
    let Some(lab) = stripped("", &["debuginfod", "debuginfod-find", "ip"]) else { return };
    let script = "env -u DEBUGINFOD_URLS debuginfod -p 8002 -d :memory: 2>server.log &
        until ss -ltn | grep -q :8002; do kill -0 $!; sleep 0.1; done
        kill -STOP $!
        timeout 60 perfkit record -o out.folded -- ./split 300";
    let (stacks, stderr) = record_offline(&lab, script);
    stacks.expect_share(85.0, is_nameless);
    assert!(stacks.total() > 200 && stderr.contains("debuginfod is slow"), "{stderr}");
}

#[test]
fn a_damaged_or_absurd_file_costs_only_its_own_names() {
    let Some(lab) = stripped("", &[]) else { return };
    lab.run("objcopy --add-gnu-debuglink=split.debug split");
    lab.build("split.c", "-g -o sound");
    let [program, debug] = ["split", "split.debug"].map(|f| std::fs::read(lab.path(f)).unwrap());
    let headers = |elf: &[u8]| u64::from_le_bytes(elf[40..48].try_into().unwrap()) as usize;
    // Sets one field in every section header but the last, which is that of their names.
    let absurd = |elf: &[u8], field: usize| {
        let mut bytes = elf.to_vec();
        for header in bytes[headers(elf)..].chunks_mut(64).rev().skip(1) {
            header[field..field + 8].copy_from_slice(&(u64::MAX - 7).to_le_bytes());
        }
        bytes
    };
    let mut noise = debug.clone();
    noise[1024..headers(&debug) - 512].iter_mut().step_by(7).for_each(|byte| *byte ^= 0x55);
    for (program, debug) in [
        (program.clone(), debug[..debug.len() / 2].to_vec()),
        (program.clone(), noise),
        (program.clone(), absurd(&debug, 24)),
        (program.clone(), absurd(&debug, 32)),
        (absurd(&program, 32), debug.clone()),
        (program[..headers(&program) + 100].to_vec(), debug.clone()),
    ] {
        std::fs::write(lab.path("split"), program).unwrap();
        std::fs::write(lab.path("split.debug"), debug).unwrap();
        let stacks = lab.record("-- sh -c './split 60; ./sound 100'").stacks;
        assert!(stacks.of("split").total() > 20, "{stacks}");
        stacks.of("sound").expect_share(80.0, is_named);
    }
}

#[test]
fn huge_debug_information_costs_only_lines_and_inlined_frames() {
    let Some(lab) = Lab::new(&["gcc", "objcopy"]) else { return };
    lab.build("split.c", "-g");
    lab.run("truncate -s 70M zeros && objcopy --update-section .debug_str=zeros split");
    lab.run("objcopy --compress-debug-sections split");
    let recording = lab.record("-- ./split 150");
    recording.stacks.expect_share(50.0, |stack| stack.leaf() == "heavy");
    assert!(recording.run.stderr.contains("MB of debug information"), "{}", recording.run.stderr);
}
