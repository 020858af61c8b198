//! perf and pprof find in perfkit's files what perfkit's own folded stacks say.

use std::collections::BTreeMap;

use crate::harness::{Lab, Sample, Stacks, parse_script};

const WHOLE: &str = "--max-stack 1024 --no-inline";

/// Records user code, libc and the kernel, in several processes.
fn record(flags: &str, tool: &str) -> Option<(Lab, Stacks)> {
    let lab = Lab::with("sort", &[tool])?;
    lab.build("modes.c", "");
    let command = "sh -c './sort 300; ./modes 150'";
    let stacks = lab.record(&format!("-e cpu-clock -c 1000000 {flags} -- {command}")).stacks;
    stacks.expect_share(20.0, |stack| stack.has("sort"));
    Some((lab, stacks))
}

/// Each tool has its own choice among aliases, and libc has many. So a frame is told by its name
/// only in the test's own programs, and elsewhere by its module.
fn chain(sample: &Sample) -> Vec<&str> {
    let frames = sample.frames.iter().filter(|(name, _)| name != "[truncated]");
    let frames = frames.filter(|(_, module)| module != "inlined");
    Vec::from_iter(frames.map(|(name, module)| {
        let is_own = module.ends_with("/sort") || module.ends_with("/modes");
        // perf stretches `_init`, which has no size, over the PLT that follows it.
        let is_stub = name.ends_with("@plt") || name == "_init";
        let is_named = is_own && !is_stub && !name.starts_with('[');
        if is_named || name == "vfs_read" { name.as_str() } else { module.as_str() }
    }))
}

/// For each of the programs' functions, the samples in which it is the leaf, and all that hold it.
fn functions(stacks: &Stacks) -> [(&'static str, u64, u64); 5] {
    ["main", "sort", "compare", "in_user", "in_kernel"].map(|name| {
        (name, stacks.filter(|stack| stack.leaf() == name).total(), stacks.through(name).total())
    })
}

#[test]
fn perf_script_finds_the_same_samples_and_chains() {
    let Some((lab, stacks)) = record("-o out.data -o out.txt", "perf") else { return };
    let fields = "comm,pid,tid,cpu,time,period,event,ip,sym,dso";
    let perf = lab.run(&format!("perf script -i out.data {WHOLE} -F {fields}"));
    assert!(perf.stderr.is_empty() || perf.stderr.contains(" lost "), "{}", perf.stderr);
    let [mut theirs, mut ours] =
        [&perf.stdout, &lab.read("out.txt")].map(|text| parse_script(text));
    assert_eq!([theirs.len(), ours.len()], [stacks.total() as usize; 2]);
    for samples in [&mut theirs, &mut ours] {
        samples.sort_by(|a, b| a.time.total_cmp(&b.time).then(a.cpu.cmp(&b.cpu)));
    }
    for (theirs, ours) in theirs.iter().zip(&ours) {
        let [a, b] = [theirs, ours].map(|s| (s.pid, s.tid, s.cpu, s.time, s.period, &s.comm));
        assert_eq!((a, chain(theirs)), (b, chain(ours)));
    }

    let [mut from_text, mut folded] = [(); 2].map(|()| BTreeMap::<_, u64>::new());
    for sample in ours {
        let names = Vec::from_iter(sample.frames.into_iter().rev().map(folded_name));
        *from_text.entry((sample.comm, names)).or_default() += 1;
    }
    folded.extend(stacks.0.into_iter().map(|stack| ((stack.comm, stack.frames), stack.count)));
    assert_eq!(from_text, folded);
}

fn folded_name((name, module): (String, String)) -> String {
    let file = module.rsplit('/').next().unwrap().trim_matches(['[', ']']);
    if name == "[unknown]" { format!("[{file}]") } else { name }
}

fn expect_the_same_report(flags: &str) {
    let Some((lab, stacks)) = record(&format!("{flags} -o out.data"), "perf") else { return };
    let report = |flags: &str| {
        lab.run(&format!("perf report -i out.data --stdio {WHOLE} -g none -t , {flags}")).stdout
    };
    let figure = |report: &str, name: &str| {
        let row = report.lines().find(|row| row.trim_end().ends_with(&format!("[.] {name}")));
        let cell = row.map_or("0", |row| row.split(',').next().unwrap());
        cell.trim().trim_end_matches('%').parse::<f64>().unwrap()
    };
    let own = report("--no-children --sort sym -F period,sym");
    let with_callees = report("--children --sort sym");
    let total = format!("# Event count (approx.): {}000000\n", stacks.total());
    assert!(own.contains(&total), "expected {total} in {own}");
    for (name, leaf, all) in functions(&stacks) {
        assert_eq!(figure(&own, name), leaf as f64 * 1e6, "{name} in {own}");
        let percent = 100.0 * all as f64 / stacks.total() as f64;
        // perf has a row for each program's `main`, and the first is only one of them.
        let agrees = name == "main" || (figure(&with_callees, name) - percent).abs() < 0.011;
        assert!(agrees, "{name} should have {percent}% in {with_callees}");
    }
}

#[test]
fn perf_report_finds_the_same_totals() {
    expect_the_same_report("");
}

#[test]
fn the_periods_of_counted_stacks_add_up_to_the_same_totals() {
    expect_the_same_report("--aggregate");
}

#[test]
fn perf_annotate_puts_the_samples_on_instructions() {
    let Some(lab) = Lab::with("split", &["perf", "objdump"]) else { return };
    for mode in ["", "--aggregate"] {
        lab.record(&format!("{mode} -o out.data -- ./split 300"));
        let listing = lab.run("perf annotate -i out.data --stdio -s heavy").stdout;
        let percent = |line: &str| line.split_once(':')?.0.trim().parse::<f64>().ok();
        let total: f64 = listing.lines().filter_map(percent).sum();
        assert!(listing.contains("<heavy>:") && (total - 100.0).abs() < 1.0, "{listing}");
        let ids = lab.run("perf buildid-list -i out.data").stdout;
        assert!(ids.contains(lab.run("perf buildid-list -i split").stdout.trim()), "{ids}");
    }
}

#[test]
fn perf_sees_processes_start_map_their_code_and_end() {
    let Some((lab, _)) = record("-o out.data", "perf") else { return };
    let flags = "--show-task-events --show-mmap-events -F comm";
    let text = lab.run(&format!("perf script -i out.data {flags}")).stdout;
    for (record, about) in
        [("COMM", "sort"), ("FORK", ""), ("EXIT", ""), ("MMAP2", "/sort"), ("MMAP", "[kernel")]
    {
        let record = format!("PERF_RECORD_{record}");
        let is_there = text.lines().any(|line| line.contains(&record) && line.contains(about));
        assert!(is_there, "no {record} {about}");
    }
}

#[test]
fn pprof_finds_the_same_totals() {
    for mode in ["", "--aggregate"] {
        let Some((lab, stacks)) = record(&format!("{mode} -o out.pb.gz"), "go") else { return };
        let flags = "-top -sample_index=samples -nodefraction=0 -symbolize=none";
        let top = lab.run(&format!("go tool pprof {flags} out.pb.gz")).stdout;
        assert!(top.contains(&format!(" of {} total", stacks.total())), "{top}");
        for (name, leaf, all) in functions(&stacks) {
            let row = top.lines().find(|row| row.ends_with(&format!("  {name}")));
            let cells = Vec::from_iter(row.unwrap_or("0 - - 0").split_whitespace());
            assert_eq!([cells[0], cells[3]], [leaf, all].map(|n| n.to_string()), "{name}: {top}");
        }
    }
}
