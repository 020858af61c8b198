//! A reader written from `docs/formats.md` gets the profile back.

use bytes::Buf;
use prost::Message;

use super::super::schema::Update;
use super::*;
use crate::profile::{FrameKind, Importer, Module, ModuleId, StackId, TextId, ThreadId};

/// The batches of a file, one for each segment of its tables.
fn read(file: &[u8]) -> Vec<Profile> {
    let word = |at: usize| (&file[at..]).get_u64_ne() as usize;
    let mut data = if word(8) == 16 { &file[16..] } else { &file[word(40)..][..word(48)] };
    let (mut batches, mut details, mut chunks) = (Vec::<Profile>::new(), Vec::new(), Vec::new());
    while !data.is_empty() {
        let (kind, _misc, size) = (data.get_u32_ne(), data.get_u16_ne(), data.get_u16_ne());
        let mut body = data.split_off(..usize::from(size) - 8).unwrap();
        if kind == 65 {
            assert_eq!((body.split_off(..8).unwrap(), body.get_u16_ne()), (&b"perfkit\0"[..], 1));
            let (last, len) = (body.get_u16_ne() == 1, body.get_u32_ne() as usize);
            chunks.extend_from_slice(&body[..len]);
            if last {
                let bytes = zstd::decode_all(&*std::mem::take(&mut chunks)).unwrap();
                let mut update = Update::decode(&*bytes).unwrap();
                if update.restart {
                    batches.push(Profile::default());
                    details.clear();
                }
                details.append(&mut update.details);
                apply(update, batches.last_mut().unwrap());
            }
        } else if kind == 9 {
            let mut raw = &body[body.len() - 12..];
            let (stack, thread) = (StackId(raw.get_u32_ne()), ThreadId(raw.get_u32_ne()));
            let detail = details[raw.get_u32_ne() as usize];
            body.advance(24);
            let (time, cpu, period) =
                (body.get_u64_ne(), body.get_u32_ne(), (&body[4..]).get_u64_ne());
            batches.last_mut().unwrap().samples.push(Sample {
                time: (!detail.no_time).then_some(time),
                cpu: (cpu != u32::MAX).then_some(cpu),
                thread,
                event: (detail.event as usize).into(),
                stack,
                count: detail.count,
                period: if detail.no_period { 0 } else { period },
                ..Sample::default()
            });
        }
    }
    batches
}

fn apply(update: Update, batch: &mut Profile) {
    use FrameKind::{Jit, Kernel, Marker, Native};
    update.texts.iter().for_each(|text| _ = batch.text(text));
    for it in update.modules {
        let (path, build_id) = (TextId(it.path), TextId(it.build_id));
        batch.modules.intern(Module { path, build_id, start: it.start, end: it.end });
    }
    for it in update.frames {
        batch.frames.intern(Frame {
            function: TextId(it.function),
            module: ModuleId(it.module),
            address: it.address,
            function_offset: it.function_offset,
            file: TextId(it.file),
            line: it.line,
            kind: [Native, Kernel, Jit, Marker][it.kind as usize],
            inlined: it.inlined,
        });
    }
    for it in update.stacks {
        batch.stacks.intern(it.frames.into_iter().map(FrameId).collect());
    }
    for it in update.threads {
        let [host, cgroup, process, name] = [it.host, it.cgroup, it.process, it.name].map(TextId);
        let (pid, tid) = (it.pid.map(Pid), it.tid.map(Tid));
        batch.threads.intern(Thread { host, cgroup, pid, tid, process, name, ..Thread::default() });
    }
    for it in update.events {
        let code = it.kind.map(|kind| (kind, it.config));
        batch.events.intern(Event { name: TextId(it.name), code, frequency: it.frequency });
    }
    update.losses.iter().for_each(|loss| lose(batch, &loss.reason, loss.count));
    batch.unix_offset = update.unix_offset;
}

/// All that the batches hold, in a form that does not depend on how it was divided.
fn merged(batches: &[Profile]) -> String {
    let mut all = Profile::default();
    for batch in batches {
        let mut importer = Importer::new(batch, &mut all);
        let samples: Vec<_> = batch.samples.iter().map(|sample| importer.sample(sample)).collect();
        all.samples.extend(samples);
    }
    batches.iter().for_each(|batch| Importer::new(batch, &mut all).losses());
    format!("{all:?}")
}

#[test]
fn the_file_holds_all_of_the_profile() {
    let batches = [1, 2].map(|round| {
        let mut batch = Profile { unix_offset: Some(-7), ..Profile::default() };
        let (path, build_id, file) = (batch.text("/gone"), batch.text("abcd"), batch.text("a.c"));
        let module = batch.modules.intern(Module { path, build_id, start: 3, end: 9 });
        let code = Frame { module, address: 70, function_offset: 6, file, ..Frame::default() };
        let frames = [
            batch.marker("[truncated]"),
            named(&mut batch, "outer", Frame { line: 4, ..code }),
            named(&mut batch, "inner", Frame { line: round, inlined: true, ..code }),
            named(&mut batch, "compiled", Frame { kind: FrameKind::Jit, ..code }),
            named(&mut batch, "syscall", Frame { kind: FrameKind::Kernel, ..code }),
        ];
        sample(&mut batch, ("one", 10), u64::from(round) * SECOND, &frames);
        let (cgroup, process) = (batch.text("/web"), batch.text("server"));
        let thread = batch.threads.intern(Thread { cgroup, process, ..Thread::default() });
        let total = sample(&mut batch, ("two", 11), 0, &frames[..2]);
        *total = Sample { time: None, cpu: None, thread, count: 1 << 40, period: 0, ..*total };
        lose(&mut batch, "ring buffer full", round.into());
        batch
    });
    for mode in [Mode::File, Mode::Pipe] {
        assert_eq!(merged(&read(&write(mode, &batches))), merged(&batches), "{mode:?}");
    }
}

#[test]
fn large_tables_span_records_and_start_afresh() {
    let batches = [0, 1, 2].map(|round| {
        let mut batch = Profile::default();
        for index in round * 20_000..(round + 1) * 20_000_u64 {
            let name = format!("{:0>200x}", index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let frame = named(&mut batch, &name, Frame::default());
            sample(&mut batch, ("one", 10), index + 1, &[frame]);
        }
        batch
    });
    let segments = read(&write(Mode::File, &batches));
    assert_eq!(segments.len(), 2);
    assert!(merged(&segments) == merged(&batches));
}

#[test]
fn a_sample_of_thirty_frames_takes_under_400_bytes() {
    let mut batch = Profile::default();
    let path = batch.text("/bin/program");
    let module = batch.modules.intern(Module { path, ..Module::default() });
    let mut frame = |address| {
        named(&mut batch, &format!("f{address}"), Frame { module, address, ..Frame::default() })
    };
    let (callers, leaves): (Vec<_>, Vec<_>) =
        ((0..29).map(&mut frame).collect(), (100..300).map(&mut frame).collect());
    for (time, &leaf) in (1..=1000).zip(leaves.iter().cycle()) {
        sample(&mut batch, ("one", 10), time, &[&callers[..], &[leaf]].concat());
    }
    let size = write(Mode::File, &[batch]).len();
    assert!(size < 400 * 1000, "{size}");
}
