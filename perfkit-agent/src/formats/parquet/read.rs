//! Reads a file, one batch for each row group, from anything that gives byte ranges.

use anyhow::{Context, Result, ensure};
use parquet::data_type::Int64Type;
use parquet::file::reader::ChunkReader;

use super::chunks::{Chunks, DAMAGED};
use super::columns::Columns;
use super::schema::kind;
use crate::formats::batches::check_depth;
use crate::formats::input::Each;
use crate::profile::{
    Event, Frame, FrameKind, Loss, Map, Module, Pid, Profile, Sample, StackId, State, TextId,
    Thread, ThreadId, Tid,
};

pub const MAGIC: &[u8] = b"PAR1";

pub fn read(source: impl ChunkReader, each: Each<'_>) -> Result<()> {
    let chunks = Chunks::open(source)?;
    for group in 0..chunks.groups() {
        let rows = chunks.rows(group).context(DAMAGED)?;
        each(batch(&Columns { chunks: &chunks, group, rows }).context(DAMAGED)?)?;
    }
    Ok(())
}

fn batch(columns: &Columns<'_, impl ChunkReader>) -> Result<Profile> {
    let mut batch = Profile::default();
    let (stacks, threads) = (stacks(columns, &mut batch)?, threads(columns, &mut batch)?);
    let mut texts = |name| columns.texts(name, &mut batch);
    let (states, events, lost) = (texts("state")?, texts("event")?, texts("lost")?);
    let numbers = |name| columns.numbers(name);
    let (counts, periods, cpus) = (numbers("count")?, numbers("period")?, numbers("cpu")?);
    let (times, frequencies) = (numbers("time_ns")?, numbers("frequency")?);
    batch.unix_offset = numbers("clock_offset_ns")?.into_iter().flatten().next();
    let offset = batch.unix_offset.unwrap_or(0);
    let known = State::ALL.map(|state| (Some(batch.text(state.name())), state));
    let whole = |number: Option<i64>| u64::try_from(number.unwrap_or(0));
    for row in 0..columns.rows {
        let count = whole(counts[row])?;
        if let Some(reason) = lost[row] {
            batch.losses.push(Loss { reason, count });
            continue;
        }
        let (name, frequency) = (events[row].unwrap_or_default(), whole(frequencies[row])?);
        let state = known.iter().find(|it| it.0 == states[row]).context("a state is unknown")?.1;
        batch.samples.push(Sample {
            time: times[row].map(|time| time.wrapping_sub(offset) as u64),
            cpu: cpus[row].map(|cpu| cpu as u32),
            thread: threads[row],
            event: batch.events.intern(Event { name, frequency, code: None }),
            stack: stacks[row],
            period: whole(periods[row])?,
            state,
            count,
        });
    }
    batch.samples.sort_by_key(|sample| sample.time);
    Ok(batch)
}

fn threads(columns: &Columns<'_, impl ChunkReader>, batch: &mut Profile) -> Result<Vec<ThreadId>> {
    let no_labels = batch.text("{}");
    let mut texts = |name| columns.texts(name, batch);
    let (hosts, cgroups, tasks) = (texts("host")?, texts("cgroup")?, texts("task")?);
    let (processes, names, labels) = (texts("process")?, texts("thread")?, texts("labels")?);
    let (pids, tids) = (columns.numbers("pid")?, columns.numbers("tid")?);
    let thread = |row: usize| Thread {
        host: hosts[row].unwrap_or_default(),
        cgroup: cgroups[row].unwrap_or_default(),
        pid: pids[row].map(|pid| Pid(pid as u32)),
        tid: tids[row].map(|tid| Tid(tid as u32)),
        process: processes[row].unwrap_or_default(),
        name: names[row].unwrap_or_default(),
        task: tasks[row].unwrap_or_default(),
        labels: labels[row].filter(|&labels| labels != no_labels).unwrap_or_default(),
    };
    Ok((0..columns.rows).map(|row| batch.threads.intern(thread(row))).collect())
}

/// Each row's stack. Frames are read only where `stack_id` changes.
fn stacks(columns: &Columns<'_, impl ChunkReader>, batch: &mut Profile) -> Result<Vec<StackId>> {
    let ids = columns.numbers("stack_id")?;
    let firsts = Vec::from_iter((0..ids.len()).filter(|&row| row == 0 || ids[row] != ids[row - 1]));
    let kinds = columns.texts("kinds", batch)?;
    let mut texts = |name| columns.text_lists(name, &firsts, batch);
    let (names, paths, files) = (texts("stack")?, texts("modules")?, texts("files")?);
    let numbers = |name| columns.lists::<Int64Type>(name, &firsts);
    let (addresses, offsets, lines) =
        (numbers("addresses")?, numbers("offsets")?, numbers("lines")?);
    let (mut stacks, mut frames, mut known) = (Vec::new(), Vec::new(), Map::default());
    for (index, &row) in firsts.iter().enumerate() {
        let (names, paths) = (names.get(index), paths.get(index));
        let kinds = kinds[row].unwrap_or_default();
        check_depth(names.len())?;
        ensure!(
            paths.len() == names.len() && batch.texts[kinds].len() == names.len(),
            "a stack's lists differ in length"
        );
        frames.clear();
        for (at, (&function, &path)) in names.iter().zip(paths).enumerate() {
            let number = |list: &[i64]| list.get(at).copied().unwrap_or(0);
            let (kind, inlined) =
                kind(batch.texts[kinds].as_bytes()[at]).context("a frame's kind is unknown")?;
            let frame = Frame {
                address: number(addresses.get(index)) as u64,
                function_offset: number(offsets.get(index)) as u32,
                file: files.get(index).get(at).copied().unwrap_or_default(),
                line: number(lines.get(index)) as u32,
                function,
                kind,
                inlined,
                ..Frame::default()
            };
            frames.push(*known.entry((frame, path)).or_insert_with(|| {
                let frame = placed(frame, path, batch);
                batch.frames.intern(frame)
            }));
        }
        stacks.resize(firsts.get(index + 1).copied().unwrap_or(ids.len()), batch.stack(&frames));
    }
    Ok(stacks)
}

/// Gives a frame its module, and takes away the name that stood in for a missing symbol.
fn placed(frame: Frame, path: TextId, batch: &mut Profile) -> Frame {
    let module = batch.modules.intern(Module { path, ..Module::default() });
    if frame.kind != FrameKind::Marker && batch.texts[frame.function].starts_with('[') {
        let nameless = Frame { function: TextId::default(), module, ..frame };
        let id = batch.frames.intern(nameless);
        if batch.frame_name(id) == *batch.texts[frame.function] {
            return nameless;
        }
    }
    Frame { module, ..frame }
}
