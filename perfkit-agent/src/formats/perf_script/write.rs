//! Writes samples as `perf script -F +pid` does, as they arrive.

use std::io::Write;

use anyhow::{Result, ensure};

use super::waits::{self, Scale};
use crate::formats::{OutputFile, Writer};
use crate::profile::{FrameId, FrameKind, Profile, Sample, State};
use crate::render::printable;

/// The format has no counts, so a sample is repeated. Far above this, a count would fill the disk.
const MAX_REPEATS: u64 = 10_000_000;

/// perf's -1, in digits so that collapsers match it. 0 would mean the idle task.
const UNKNOWN_TASK: u32 = u32::MAX;

pub struct PerfScriptWriter {
    file: OutputFile,
    scale: Option<Scale>,
}

impl PerfScriptWriter {
    pub fn new(file: OutputFile) -> Self {
        Self { file, scale: None }
    }
}

impl Writer for PerfScriptWriter {
    fn write(&mut self, batch: &Profile) -> Result<()> {
        let mut frame_lines = vec![None; batch.frames.len()];
        let mut body = String::new();
        for sample in &batch.samples {
            let is_wait = sample.state != State::Running;
            let step = sample.period.checked_div(sample.count).filter(|&step| is_wait && step > 0);
            let records = if step.is_some() { 1 } else { sample.count };
            ensure!(
                records <= MAX_REPEATS,
                "cannot write {}: one stack has {} samples, and perf script text repeats a stack \
                 at most {MAX_REPEATS} times; use --format folded or pprof",
                self.file.path().display(),
                sample.count
            );
            body.clear();
            for &frame in batch.stacks[sample.stack].iter().rev() {
                let line = &mut frame_lines[usize::from(frame)];
                body.push_str(line.get_or_insert_with(|| frame_line(batch, frame)));
            }
            let origin = origin(batch, sample);
            let mut event = match &*batch.texts[batch.events[sample.event].name] {
                "" => "unknown".into(),
                name => printable(name),
            };
            if is_wait {
                let scale = Scale { event: event.into(), period: step.unwrap_or(0) };
                if self.scale.as_ref() != Some(&scale) {
                    self.file.write_all(self.scale.insert(scale).comment().as_bytes())?;
                }
                event = waits::event_name(sample.state).into();
            }
            for index in 0..records {
                self.file.write_all(origin.as_bytes())?;
                if sample.period > 0 {
                    let spare = u64::from(index < sample.period % records);
                    write!(self.file, "{:10} ", sample.period / records + spare)?;
                }
                write!(self.file, "{event}: \n{body}\n")?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<OutputFile> {
        Ok(self.file)
    }
}

/// The start of a sample's header: who ran, where and when.
fn origin(batch: &Profile, sample: &Sample) -> String {
    let thread = &batch.threads[sample.thread];
    let pid = thread.pid.map(|pid| pid.0);
    let tid = thread.tid.map(|tid| tid.0).or(pid).unwrap_or(UNKNOWN_TASK);
    let comm = match &*batch.texts[thread.name] {
        "" => format!(":{tid}").into(),
        name => printable(name),
    };
    let task = pid.map_or_else(|| format!("{tid:5}"), |pid| format!("{pid:5}/{tid:<5}"));
    let cpu = sample.cpu.map(|cpu| format!("[{cpu:03}] ")).unwrap_or_default();
    // Readers find the other fields by the time, so it is there even when unknown.
    let micros = sample.time.unwrap_or(0) / 1000;
    format!("{comm} {task} {cpu}{:5}.{:06}: ", micros / 1_000_000, micros % 1_000_000)
}

fn frame_line(batch: &Profile, id: FrameId) -> String {
    let frame = &batch.frames[id];
    let function = printable(&batch.texts[frame.function]);
    let symbol = match frame.kind {
        _ if function.is_empty() => "[unknown]".into(),
        FrameKind::Marker => function,
        _ => format!("{function}+{:#x}", frame.function_offset).into(),
    };
    let module = match &*batch.texts[batch.modules[frame.module].path] {
        _ if frame.inlined => "inlined",
        "" => "[unknown]",
        path => path,
    };
    format!("\t{:16x} {symbol} ({})\n", batch.public_address(frame), printable(module))
}

#[cfg(test)]
mod tests {
    use crate::formats::{WriteOptions, written};
    use crate::profile::{Profile, Thread, example};

    fn script(batch: Profile) -> String {
        written::text("a.txt", &WriteOptions::default(), &[batch])
    }

    #[test]
    fn a_sample_is_laid_out_as_perf_prints_it() {
        let mut batch = example(&[("my app;[truncated];?;main;next_[i];read_[k]", 1)]);
        batch.samples[0].time = Some(248_004_694_999);
        batch.samples[0].cpu = Some(3);
        let expected = "my app    70/71    [003]   248.004694:       1000 cpu-clock: \n\
            \t             400 read+0x1a ([kernel.kallsyms])\n\
            \t             300 next+0x1a (inlined)\n\
            \t             300 main+0x1a (/bin/app)\n\
            \t             200 [unknown] (/bin/app)\n\
            \t               0 [truncated] ([unknown])\n\n";
        assert_eq!(script(batch), expected);
    }

    #[test]
    fn a_counted_sample_keeps_its_count_and_period() {
        let mut batch = example(&[("a", 3), ("b", 0)]);
        batch.samples[0].period = 11;
        let sample = |period| format!("a    70/71        0.000000: {period:10} cpu-clock: \n\n");
        assert_eq!(script(batch), [4, 4, 3].map(sample).concat());
    }

    #[test]
    fn an_unknown_thread_is_not_the_idle_task() {
        let mut batch = example(&[("a", 1)]);
        batch.samples[0].thread = batch.threads.intern(Thread::default());
        batch.samples[0].period = 0;
        assert_eq!(script(batch), ":4294967295 4294967295     0.000000: cpu-clock: \n\n");
    }

    #[test]
    fn a_name_cannot_start_a_line() {
        let text = script(example(&[("a\n\nb;f\n\t1 g", 1)]));
        assert_eq!(text.lines().count(), 3, "{text}");
    }

    #[test]
    fn a_count_that_would_fill_the_disk_is_refused() {
        let batches = [example(&[("a;main", u64::MAX)])];
        let error = written::bytes("a.txt", &WriteOptions::default(), &batches).unwrap_err();
        assert!(error.to_string().contains("use --format folded"), "{error}");
    }
}
