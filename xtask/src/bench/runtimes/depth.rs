//! The eBPF time of a runtime's sample at 99 Hz, beside that of a native stack of equal depth.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Installed;
use crate::bench::cost::Cost;
use crate::bench::table::median;
use crate::bench::{Running, Setting, Table};
use crate::tools;

const ROUNDS: usize = 3;
const SECONDS: u32 = 4;
/// The frames of `bench_deep` beside those that it is asked for.
const OWN_FRAMES: usize = 5;

pub fn compare(setting: &Setting, installed: &Installed, targets: &mut Table) -> Result<()> {
    setting.compile("bench_deep", "-O2 -fomit-frame-pointer")?;
    let programs = setting.root.join("tests/programs");
    let (programs, (_, jdk)) =
        (programs.display(), installed.jdks.last().context("there is no JDK")?);
    tools::run(
        &mut setting.command(jdk.join("bin/javac"), &format!("-d . {programs}/java/Deep.java")),
    )?;
    let mut lines =
        vec![("Java".to_owned(), format!("{}/bin/java -XX:-Inline demo.Deep", jdk.display()))];
    for (version, python) in
        [installed.pythons.first(), installed.pythons.last()].into_iter().flatten()
    {
        lines.push((
            format!("Python {version}"),
            format!("{} {programs}/python/deep.py", python.display()),
        ));
    }
    for (name, flags) in
        [("optimized", "--no-turbo-inlining --no-maglev"), ("interpreted", "--jitless")]
    {
        let node = installed.nodes.last().context("there is no Node.js")?.1.display();
        lines
            .push((format!("Node.js, {name}"), format!("{node} {flags} {programs}/node/deep.mjs")));
    }
    for (name, all, script) in
        [("Ruby", &installed.rubies, "ruby/deep.rb"), ("PHP", &installed.phps, "php/deep.php")]
    {
        lines.extend(all.last().map(|(version, it)| {
            (format!("{name} {version}"), format!("{} {programs}/{script}", it.display()))
        }));
    }
    let build =
        format!("{programs}/dotnet/build.sh {} 10 Deep", tools::folder(setting.root).display());
    tools::run(&mut setting.command("sh", &build))?;
    lines.push((".NET 10".into(), "./dotnet Deep.dll".into()));
    let mut table = Table::new(["at 99 Hz", "frames", "eBPF time a sample, µs", "native, µs"]);
    for (name, line) in lines {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let (time, frames) = sample(setting, &line)?;
            let native = format!("./bench_deep 100000 {}", frames.saturating_sub(OWN_FRAMES));
            rounds.push([frames as f64, time, sample(setting, &native)?.0]);
        }
        table.figures(&name, [0, 1, 2].map(|column| median(rounds.iter().map(|it| it[column]))));
        let ratio = median(rounds.iter().map(|it| it[1] / it[2]));
        targets.at_most(&format!("{name}: eBPF time, over a native stack's"), ratio, 2.0);
    }
    table.print();
    Ok(())
}

/// The microseconds of a sample once all is known, and the frames of the most frequent stack.
fn sample(setting: &Setting, line: &str) -> Result<(f64, usize)> {
    let program = Running::start(setting.command("env", line).stdout(Stdio::null()))?;
    std::thread::sleep(Duration::from_millis(500));
    let flags = format!(
        "record -q --backend ebpf --no-inline -F 99 -o out.folded --duration {SECONDS} -p {}",
        program.pid()
    );
    // From when the first half is over.
    let (start, mut marks) = (std::time::Instant::now(), Vec::new());
    Cost::watching(&mut setting.command(setting.perfkit, &flags), |held| {
        let second_half = f64::from(SECONDS) / 2.0..f64::from(SECONDS);
        let now = start.elapsed().as_secs_f64();
        marks.extend(second_half.contains(&now).then(|| (now, held.ebpf())));
        Ok(())
    })?;
    let (first, last) = marks.first().zip(marks.last()).context("perfkit ended early")?;
    let folded = fs::read_to_string(setting.scratch.join("out.folded"))?;
    let stacks = folded.lines().filter_map(|line| line.rsplit_once(' '));
    let (stack, _) =
        stacks.max_by_key(|it| it.1.parse::<u64>().ok()).context("there are no stacks")?;
    Ok((
        (last.1 - first.1).as_secs_f64() * 1e6 / ((last.0 - first.0) * 99.0),
        stack.matches(';').count(),
    ))
}
