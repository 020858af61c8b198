//! Seeded tests: random profiles come back from each format, and damage never causes a panic.

use std::io::Read;

use fastrand::Rng;

use super::WriteOptions;
use super::written::{self, read};
use crate::profile::{Frame, Profile, State, Thread, example};

const FILES: [&str; 4] = ["a.txt", "a.folded", "a.pb.gz", "a.parquet"];
const COMMS: [&str; 10] =
    ["app", "7", "a 12", "[k]", "[003]", "#x", "# y", "k/2:1", "é 1.5: b", "dead beef"];
const NAMES: [&str; 10] = [
    "main",
    "?",
    "f(int) const",
    "a<(b)2>::operator()",
    "pkg.(*T).Run",
    "read_[k]",
    "spin 2",
    "memcpy@plt",
    "</script><img onerror=x>",
    "step 1.5: x",
];

fn random_profile(rng: &mut Rng) -> Profile {
    let mut row = || {
        let mut row = format!("{};main", rng.choice(COMMS).unwrap());
        (0..rng.usize(..6)).for_each(|_| row += &format!(";{}", rng.choice(NAMES).unwrap()));
        (row + ["", ";leaf;inner_[i]"][rng.usize(..2)], rng.u64(1..4))
    };
    let rows: Vec<_> = (0..8).map(|_| row()).collect();
    example(&Vec::from_iter(rows.iter().map(|(row, count)| (&**row, *count))))
}

#[test]
fn each_format_gives_back_what_was_written() {
    let options = WriteOptions { annotate: true, ..WriteOptions::default() };
    let folded = |batches: &[Profile]| written::text("a.folded", &options, batches);
    for seed in 0..30 {
        let batches = [random_profile(&mut Rng::with_seed(seed))];
        for name in FILES {
            let back = read(&written::bytes(name, &options, &batches).unwrap()).unwrap();
            assert_eq!(folded(&back), folded(&batches), "{name}, seed {seed}");
        }
    }
}

#[test]
fn pprof_and_text_give_back_threads_events_and_periods() {
    let batches = [example(&[("app;?;f_[i]", 1)]).with_loss("ring full", 4)];
    for name in ["a.txt", "a.pb.gz"] {
        let back =
            &read(&written::bytes(name, &WriteOptions::default(), &batches).unwrap()).unwrap()[0];
        let [sample] = back.samples[..] else { panic!("{name}: {:?}", back.samples) };
        let thread = back.threads[sample.thread];
        assert_eq!((thread.pid.unwrap().0, thread.tid.unwrap().0), (70, 71), "{name}");
        assert_eq!((sample.time, sample.period), (None, 1000), "{name}");
        assert_eq!(&*back.texts[back.events[sample.event].name], "cpu-clock");
        for &frame in &back.stacks[sample.stack] {
            let frame = back.frames[frame];
            assert_eq!((back.module_name(frame.module), frame.address), ("app", 0x100), "{name}");
        }
        let losses =
            Vec::from_iter(back.losses.iter().map(|it| (&*back.texts[it.reason], it.count)));
        assert_eq!(losses == [("ring full", 4)], name == "a.pb.gz");
    }
}

#[test]
fn states_counts_tasks_and_labels_come_back() {
    let mut batch = example(&[("a;f", 1), ("a;f", 20), ("a;f", 30_000_000), ("a;f", 4)]);
    let texts = ["db1", "job 7", r#"{"host":"\"x\"","zone":"b"}"#];
    let [host, task, labels] = texts.map(|text| batch.text(text));
    let thread = Thread { host, task, labels, ..batch.threads[batch.samples[0].thread] };
    let thread = batch.threads.intern(thread);
    for (sample, state) in batch.samples.iter_mut().zip(State::ALL) {
        (sample.state, sample.thread) = (state, thread);
    }
    let rows = |it: &Profile| {
        let event = |id| it.texts[it.events[id].name].to_string();
        Vec::from_iter(it.samples.iter().map(|it| (it.state, it.count, it.period, event(it.event))))
    };
    for name in ["a.data", "a.pb.gz", "a.txt"] {
        let bytes = written::bytes(name, &WriteOptions::default(), std::slice::from_ref(&batch));
        let back = &read(&bytes.unwrap()).unwrap()[0];
        assert_eq!(rows(back), rows(&batch), "{name}");
        let Thread { host, task, labels, .. } = back.threads[back.samples[0].thread];
        assert_eq!([host, task, labels].map(|id| &*back.texts[id]) == texts, name != "a.txt");
    }
}

#[test]
fn damaged_files_are_read_or_refused() {
    let (mut rng, mut outcomes) = (Rng::with_seed(1), [0; 2]);
    for name in FILES {
        let batches = [random_profile(&mut rng)];
        let mut whole = written::bytes(name, &WriteOptions::default(), &batches).unwrap();
        if name.ends_with(".gz") {
            let gzipped = std::mem::take(&mut whole);
            flate2::read::GzDecoder::new(&*gzipped).read_to_end(&mut whole).unwrap();
        }
        for _ in 0..400 {
            let mut bytes = whole.clone();
            for _ in 0..rng.usize(1..12) {
                let at = rng.usize(..=bytes.len());
                let end = (at + rng.usize(..4)).min(bytes.len());
                let byte = [rng.u8(..), *rng.choice(b" \t\n():;#[]/.0").unwrap()][rng.usize(..2)];
                bytes.splice(at..end, vec![byte; rng.usize(..3)]);
            }
            bytes.truncate(rng.usize(..bytes.len() * 3));
            outcomes[usize::from(read(&bytes).is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn only_perf_data_tells_where_the_kernel_is() {
    let mut batch = example(&[("a;main;read_[k]", 1), ("a", 1)]);
    // Text from perf has the address, and does not say where the module starts.
    let stray = Frame { address: 0xffff_ffff_c012_3456, ..Frame::default() };
    let stray = batch.frames.intern(stray);
    batch.samples[1].stack = batch.stack(&[stray]);
    for name in ["a.data", "a.txt", "a.pb.gz", "a.parquet"] {
        let bytes = written::bytes(name, &WriteOptions::default(), std::slice::from_ref(&batch));
        let back = &read(&bytes.unwrap()).unwrap()[0];
        let frames = back.frames.iter().map(|(_, frame)| frame.address);
        let modules = back.modules.iter().flat_map(|(_, module)| [module.start, module.end]);
        assert_eq!(frames.chain(modules).any(|it| it >= 1 << 63), name == "a.data", "{name}");
    }
}
