//! The reader gets the profile back from perfkit's tables.

use super::*;
use crate::profile::{FrameKind, Importer, Module, State};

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
        let thread = batch.threads.intern(Thread {
            cgroup,
            process,
            task: process,
            labels: cgroup,
            ..Thread::default()
        });
        let total = sample(&mut batch, ("two", 11), 0, &frames[..2]);
        *total = Sample { time: None, cpu: None, thread, count: 1 << 40, period: 0, ..*total };
        lose(&mut batch, "ring buffer full", round.into());
        batch
    });
    for mode in [Mode::File, Mode::Pipe] {
        assert_eq!(merged(&read(&write(mode, &batches)).unwrap()), merged(&batches), "{mode:?}");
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
    let segments = read(&write(Mode::File, &batches)).unwrap();
    let sizes = Vec::from_iter(segments.iter().map(|batch| batch.samples.len()));
    let restarts = (0..sizes.len()).any(|at| sizes[at..].iter().sum::<usize>() == 20_000);
    assert!(restarts, "no restart before the last batch: {sizes:?}");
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

fn random_batches(random: &mut fastrand::Rng) -> Vec<Profile> {
    let mut time = 0;
    let batch = |_| {
        let mut batch = Profile::default();
        for _ in 0..random.usize(1..40) {
            let frame = |_| {
                let name = String::from_iter((0..random.usize(..4)).map(|_| random.char(..)));
                let path = batch.text(["", "/a", "/b c"][random.usize(..3)]);
                let module = batch.modules.intern(Module { path, ..Module::default() });
                let kind =
                    [FrameKind::Native, FrameKind::Kernel, FrameKind::Jit][random.usize(..3)];
                let (address, inlined) = (random.u64(..) >> random.u32(..64), random.bool());
                named(
                    &mut batch,
                    &name,
                    Frame { module, address, kind, inlined, ..Frame::default() },
                )
            };
            let frames = Vec::from_iter((0..time % 7).map(frame));
            time += random.u64(1..SECOND);
            let added = sample(&mut batch, ("one", random.u32(..4)), time, &frames);
            added.state = random.choice(State::ALL).unwrap();
            (added.count, added.period) = (random.u64(1..1 << 40), random.u64(..3));
        }
        lose(&mut batch, "missed", random.u64(1..9));
        batch
    };
    (0..3).map(batch).collect()
}

#[test]
fn random_profiles_come_back_and_survive_damage() {
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let batches = random_batches(random);
        let file = write([Mode::File, Mode::Pipe][seed as usize % 2], &batches);
        assert_eq!(merged(&read(&file).unwrap()), merged(&batches), "seed {seed}");
        super::foreign::damage(&file, random, 10);
    }
}

#[test]
fn a_stack_past_the_limit_is_refused() {
    let batches = [1, 70_000].map(|depth| {
        let mut batch = Profile::default();
        let frame = named(&mut batch, "f", Frame::default());
        sample(&mut batch, ("one", 10), SECOND, &vec![frame; depth]);
        batch
    });
    let error = read(&write(Mode::File, &batches)).unwrap_err();
    assert!(error.to_string().contains("over the limit of 65536 frames"), "{error}");
}
