//! perfkit's stacks beside the kernel's own walk, in programs that are built with frame pointers.
//!
//! perf and perfkit both take a stack at the tracepoint of each timer interrupt, so the two have the
//! same registers and the same memory to go by.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::table::Table;
use super::{Benchmark, Setting};
use crate::install::{conda, debian};

pub(super) const BENCHMARK: Benchmark = Benchmark {
    name: "frame-pointers",
    tools: &[debian("gcc", "gcc"), debian("perf", "linux-perf"), conda("go", "go-nocgo")],
    run,
};

const EVENT: &str = "timer:hrtimer_expire_entry";
/// The nanoseconds by which two records of one interrupt may differ.
const SAME_INTERRUPT: u64 = 200_000;
/// The kernel's walk ends after 127 frames, with those of its own.
const MOST_FRAMES: usize = 96;

/// A name, the script that builds `program`, and the one that runs it for some seconds.
const PROGRAMS: [(&str, &str, &str); 3] = [
    (
        "zstd (C)",
        r#"crate=$(cd "$ROOT"; cargo metadata --format-version 1 --offline --filter-platform host-tuple |
               grep -o '/[^"]*/zstd-sys-[^"/]*/' | head -n 1)
           gcc -O2 -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -DZSTD_DISABLE_ASM -I "$crate/zstd/lib" \
               "$PROGRAMS/compress.c" "$crate"/zstd/lib/common/*.c "$crate"/zstd/lib/compress/*.c \
               "$crate"/zstd/lib/decompress/*.c -o program"#,
        r#"./program "$(command -v perf)""#,
    ),
    (
        "ripgrep (Rust)",
        "RUSTFLAGS='-Cforce-frame-pointers=yes -Copt-level=1' cargo install -q --locked --debug --root . ripgrep@14.1.1; mv bin/rg program",
        r"for round in $(seq 8); do ./program -j1 -c '\b\w+_\w{9}\b' /usr/include; done",
    ),
    (
        "gofmt (Go)",
        "go build -o program cmd/gofmt",
        r#"./program -l "$(go env GOROOT)"/src/[a-b,d-z]* 2>&1 || :"#,
    ),
];

/// A thread's samples: the time, and the addresses from the leaf for as long as they are in the program.
type Samples = HashMap<u32, Vec<(u64, Vec<u64>)>>;

fn run(setting: &Setting) -> Result<()> {
    let header = [
        "program",
        "stacks",
        "frames a stack",
        "equal, %",
        "the kernel skips the leaf's caller, %",
        "differ, %",
    ];
    let (mut table, mut targets) = (Table::new(header), Table::of_targets());
    for (name, build, script) in PROGRAMS {
        setting.script(&format!("ROOT='{}'; {build}", setting.root.display()))?;
        std::fs::write(setting.scratch.join("script.sh"), script)?;
        // A clock of perf's makes the interrupts, and only the tracepoint's samples are read.
        let events = format!("-e {EVENT} -e cpu-clock/period=500000,call-graph=no/");
        let both = format!(
            "mount -t tracefs none /sys/kernel/tracing
             perf record -q -a -N -g -k monotonic -m 4096 {events} -o kernel.data -- \\
                 $PERFKIT record -q -e {EVENT} --no-inline -o ours.data -- sh script.sh > /dev/null"
        );
        std::fs::write(setting.scratch.join("both.sh"), both)?;
        setting.script("unshare --mount sh -e both.sh")?;
        let [kernel, ours] = [read(setting, "kernel.data")?, read(setting, "ours.data")?];
        let (mut counts, mut frames) = ([0.0; 3], 0.0);
        for (tid, (time, own)) in
            ours.iter().flat_map(|(tid, all)| all.iter().map(move |it| (tid, it)))
        {
            let all = kernel.get(tid).map_or(&[][..], Vec::as_slice);
            // A tracepoint runs its programs before it gives perf a sample.
            let next = all.get(all.partition_point(|it| it.0 < *time));
            let Some((_, walked)) = next.filter(|it| it.0 < time + SAME_INTERRUPT) else {
                continue;
            };
            // A function that has yet to push its frame, or has popped it, hides its caller from that walk.
            let skipping = Vec::from_iter(own[..1].iter().chain(own.iter().skip(2)).copied());
            let verdict = [own, &skipping].iter().position(|it| agree(it, walked)).unwrap_or(2);
            (counts[verdict], frames) = (counts[verdict] + 1.0, frames + own.len() as f64);
            if verdict == 2 && counts[2] <= 3.0 {
                eprintln!("{name}: perfkit has {own:x?}, and the kernel {walked:x?}");
            }
        }
        let all: f64 = counts.iter().sum();
        ensure!(all > 1000.0, "{name} has only {all} stacks in both recordings");
        table.figures(
            name,
            [all, frames / all].into_iter().chain(counts.map(|it| 100.0 * it / all)).map(Some),
        );
        targets.at_most(&format!("{name}: differ, %"), Some(100.0 * counts[2] / all), 0.1);
    }
    table.print();
    targets.print();
    Ok(())
}

/// A return address may stand for its call.
fn agree(ours: &[u64], kernel: &[u64]) -> bool {
    let [ours, kernel] = [ours, kernel].map(|it| &it[..it.len().min(MOST_FRAMES)]);
    ours.len() == kernel.len() && ours.iter().zip(kernel).all(|(a, b)| a.abs_diff(*b) <= 1)
}

/// Only samples whose leaf is in the program. The C library has no frame pointers.
fn read(setting: &Setting, file: &str) -> Result<Samples> {
    let script = format!(
        "perf script -i {file} --no-inline --ns --max-stack 127 -F tid,time,event,ip,dso 2>/dev/null"
    );
    let (text, mut samples) = (setting.script(&script)?, Samples::new());
    let mut lines = text.lines().peekable();
    while let Some(head) = lines.next() {
        let chain =
            Vec::from_iter(std::iter::from_fn(|| lines.next_if(|line| line.starts_with('\t'))));
        let [tid, time, event, ..] = Vec::from_iter(head.split_whitespace())[..] else { continue };
        let in_user_space = chain
            .iter()
            .skip_while(|frame| frame.contains("([kernel") || frame.trim().starts_with("ffff"));
        let own = in_user_space.take_while(|frame| frame.ends_with("/program)"));
        let own = Vec::from_iter(
            own.filter_map(|it| u64::from_str_radix(it.split_whitespace().next()?, 16).ok()),
        );
        if event.starts_with(EVENT) && !own.is_empty() {
            let time = time.replace(['.', ':'], "").parse().context("a sample has no time")?;
            samples.entry(tid.parse()?).or_default().push((time, own));
        }
    }
    Ok(samples)
}
