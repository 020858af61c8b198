//! Boots an arm64 guest, and builds programs for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Lab, Stacks, figure, objects};

const BOOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/harness/arm64.sh");
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// `record NAME ARGUMENTS` leaves NAME.folded, NAME.json, and what was printed in NAME.out and NAME.err.
const PRELUDE: &str = r#"
    export HOME=/tmp
    grep -m1 Features /proc/cpuinfo > features; LD_SHOW_AUXV=1 python3 -V | grep AT_PAGESZ > page
    record() {
        name=$1; shift; cat /proc/uptime >&2
        perfkit record --backend ${backend:-ebpf} -o $name.folded --summary $name.json "$@" > $name.out 2> $name.err || { cat $name.err >&2; false; }
        # Without its stage, the agent would finish a runtime's stacks, and they would look right.
        if grep 'frames will be missing' $name.err >&2; then false; fi
    }"#;
pub const HZ: f64 = 199.0;

pub struct Guest {
    pub release: &'static str,
    pub kernel: &'static str,
    pub cpu: &'static str,
    pub page: u64,
}

pub struct Scenario {
    /// Builds programs into `guest/`, which is the guest's `/usr/bin`, and returns what to run there.
    pub prepare: fn(&Lab, &Guest) -> String,
    pub check: fn(&Lab, &Guest),
}

impl Guest {
    pub fn run(&self, scenarios: &[Scenario]) -> Option<()> {
        let lab = Lab::for_any_user(&["aarch64-linux-gnu-g++", "cpio", "go"])?;
        let Self { release, kernel, cpu, page } = self;
        lab.installed(&format!("arm64/{release}.cpio"))?;
        lab.installed(&format!("arm64/linux-{kernel}"))?;
        let folder = lab.installed("arm64/perfkit")?.strip_suffix("/perfkit")?.to_owned();
        lab.run("mkdir guest");
        let scripts = Vec::from_iter(scenarios.iter().map(|it| (it.prepare)(&lab, self)));
        lab.write("guest.sh", &format!("{PRELUDE}\n{}", scripts.join("\n")));
        let boot = lab.start(&format!("sh '{BOOT}' '{folder}' {release} {kernel} {cpu}"));
        boot.finish_within(PATIENCE).expect_status(0);
        assert_eq!(lab.read("status"), "0\n", "{}", lab.read("stderr"));
        assert_eq!(lab.read("features").contains(" paca"), cpu.starts_with("max"));
        assert!(lab.read("page").ends_with(&format!(" {page}\n")));
        // One failure should not hide the others.
        let fails =
            |it: &&Scenario| catch_unwind(AssertUnwindSafe(|| (it.check)(&lab, self))).is_err();
        assert_eq!(scenarios.iter().filter(fails).count(), 0, "scenarios failed");
        Some(())
    }
}

/// Compiles a file of `tests/programs` without frame pointers, and with signed return addresses.
pub fn build(lab: &Lab, source: &str, flags: &str) {
    let (name, ending) = source.rsplit_once('.').unwrap();
    let c = "-O2 -fomit-frame-pointer -mbranch-protection=standard -Wall -pthread";
    let compiler = match ending {
        "c" => format!("aarch64-linux-gnu-gcc {c}"),
        "cpp" => format!("aarch64-linux-gnu-g++ {c}"),
        "go" => "GOARCH=arm64 CC=aarch64-linux-gnu-gcc CGO_ENABLED=1 go build".into(),
        _ => "$(ls \"$PROGRAMS/../../target/tools/rust-aarch64/bin/rustc\" || echo rustc) -O --edition 2024 \
             --target aarch64-unknown-linux-gnu -Clinker=aarch64-linux-gnu-gcc -Cforce-frame-pointers=no".into(),
    };
    let output = if flags.contains("-o ") { String::new() } else { format!("-o guest/{name}") };
    lab.run(&format!("{compiler} {output} {flags} \"$PROGRAMS/{source}\""));
}

/// Requires that this share of a recording's samples of a program is whole, and returns those samples.
#[track_caller]
pub fn whole(lab: &Lab, recording: &str, comm: &str, percent: f64) -> Stacks {
    let stacks = lab.stacks(&format!("{recording}.folded")).of(comm);
    let complete = stacks.filter(|stack| !stack.is_truncated()).total();
    println!("{recording}, {comm}: {complete} of {} whole", stacks.total());
    stacks.expect_share(percent, |stack| !stack.is_truncated());
    stacks
}

pub fn summary(lab: &Lab, recording: &str) -> Value {
    objects(&lab.read(&format!("{recording}.json"))).remove(0)
}

/// A time that a program reported during a recording.
pub fn seconds(lab: &Lab, recording: &str, name: &str) -> f64 {
    figure(&lab.read(&format!("{recording}.out")), name).unwrap_or_else(|| panic!("no {name}"))
        / 1e9
}
