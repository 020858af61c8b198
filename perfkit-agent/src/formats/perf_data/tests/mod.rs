//! Profiles made by hand around a real program, and the files that they give.

mod foreign;
mod perf;
mod tables;

use std::io::Read;
use std::path::PathBuf;

use crate::formats::{Format, Outputs, WriteOptions};
use crate::profile::{Event, Frame, FrameId, Loss, Pid, Profile, Sample, Thread, Tid};

const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    File,
    Pipe,
}

fn write(mode: Mode, batches: &[Profile]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let path: PathBuf = match mode {
        Mode::File => folder.path().join("perf.data"),
        Mode::Pipe => format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&writer)).into(),
    };
    let piped = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| bytes).unwrap()
    });
    let (paths, options) = ([path], WriteOptions::default());
    let mut outputs = Outputs::create(&paths, Some(Format::PerfData), &options).unwrap();
    drop(writer);
    batches.iter().for_each(|batch| outputs.write(batch).unwrap());
    outputs.finish().unwrap();
    let piped = piped.join().unwrap();
    if mode == Mode::Pipe { piped } else { std::fs::read(&paths[0]).unwrap() }
}

fn read(file: &[u8]) -> anyhow::Result<Vec<Profile>> {
    let mut batches = Vec::new();
    super::read("the file", file, None, &mut |batch| {
        batches.push(batch);
        Ok(())
    })?;
    Ok(batches)
}

/// Adds a `cpu-clock` sample of a process's main thread.
fn sample<'a>(
    batch: &'a mut Profile,
    (name, pid): (&str, u32),
    time: u64,
    frames: &[FrameId],
) -> &'a mut Sample {
    let (name, host) = (batch.text(name), batch.text("example-host"));
    let (pid, tid) = (Some(Pid(pid)), Some(Tid(pid)));
    let thread = batch.threads.intern(Thread { host, pid, tid, name, ..Thread::default() });
    let name = batch.text("cpu-clock");
    let event =
        batch.events.intern(Event { name, code: Some((1, 0)), frequency: 999, ..Event::default() });
    let stack = batch.stack(frames);
    let (time, cpu) = (Some(time), Some(1));
    let rest = Sample { count: 1, period: 1000, ..Sample::default() };
    batch.samples.push(Sample { time, cpu, thread, event, stack, ..rest });
    batch.samples.last_mut().unwrap()
}

fn named(batch: &mut Profile, function: &str, rest: Frame) -> FrameId {
    let function = batch.text(function);
    batch.frames.intern(Frame { function, ..rest })
}

fn lose(batch: &mut Profile, reason: &str, count: u64) {
    let reason = batch.text(reason);
    batch.losses.push(Loss { reason, count });
}
