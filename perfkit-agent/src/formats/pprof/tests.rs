use std::io::Read;

use flate2::read::GzDecoder;
use prost::Message;

use super::proto;
use crate::formats::{WriteOptions, written};
use crate::profile::{Event, Frame, Profile, example};

fn pprof(batches: &[Profile]) -> proto::Profile {
    let gzipped = written::bytes("a.pb.gz", &WriteOptions::default(), batches).unwrap();
    let mut bytes = Vec::new();
    GzDecoder::new(&*gzipped).read_to_end(&mut bytes).unwrap();
    proto::Profile::decode(&*bytes).unwrap()
}

fn text(message: &proto::Profile, index: i64) -> &str {
    str::from_utf8(&message.strings[index as usize]).unwrap()
}

fn sample_types(message: &proto::Profile) -> Vec<(&str, &str)> {
    message.sample_types.iter().map(|it| (text(message, it.name), text(message, it.unit))).collect()
}

#[test]
fn batches_add_up_with_their_time_and_losses() {
    let batches = [(2, 5_000), (3, 9_000)].map(|(count, time)| {
        let mut batch = example(&[("app;main", count)]).with_loss("ring full", 4);
        batch.samples[0].time = Some(time);
        batch.unix_offset = Some(1_000_000);
        batch
    });
    let message = pprof(&batches);
    assert_eq!(sample_types(&message), [("samples", "count"), ("cpu", "nanoseconds")]);
    let [sample] = &message.samples[..] else { panic!("{:?}", message.samples) };
    assert_eq!(sample.values, [5, 5000]);
    assert_eq!((message.time_nanos, message.duration_nanos), (1_005_000, 4000));
    assert_eq!(message.period, 1000);
    assert_eq!(text(&message, message.comments[0]), "lost 8 samples: ring full");
    let label = |it: &proto::Label| (text(&message, it.key), text(&message, it.text), it.number);
    let labels: Vec<_> = sample.labels.iter().map(label).collect();
    assert_eq!(
        labels[2..],
        [("thread", "app", 0), ("pid", "", 70), ("tid", "", 71), ("state", "running", 0)]
    );
}

#[test]
fn inlined_frames_are_lines_of_their_callers_location() {
    let message = pprof(&[example(&[("app;[truncated];?;main;f_[i];g_[i];read_[k]", 1)])]);
    let name =
        |it: &proto::Line| text(&message, message.functions[it.function_id as usize - 1].name);
    let names = |&id: &u64| message.locations[id as usize - 1].lines.iter().map(name).collect();
    let stack: Vec<Vec<_>> = message.samples[0].location_ids.iter().map(names).collect();
    assert_eq!(stack, [&["read"][..], &["g", "f", "main"], &["[app]"], &["[truncated]"]]);
}

#[test]
fn a_location_leads_back_to_its_module_and_offset() {
    let message = pprof(&[example(&[("app;main;read_[k]", 1)])]);
    let place = |location: &proto::Location| {
        let mapping = &message.mappings[location.mapping_id as usize - 1];
        assert!((mapping.memory_start..mapping.memory_limit).contains(&location.address));
        let offset = location.address - mapping.memory_start + mapping.file_offset;
        (text(&message, mapping.filename), text(&message, mapping.build_id), offset)
    };
    let places: Vec<_> = message.locations.iter().map(place).collect();
    let kernel = ("[kernel.kallsyms]", "c0de", 0x200);
    assert_eq!(places, [kernel, ("/bin/app", "b11d", 0x100)]);
    assert_eq!(text(&message, message.mappings[0].filename), "/bin/app");
}

#[test]
fn source_files_and_lines_are_kept() {
    let mut batch = example(&[("app", 1)]);
    let (function, file) = (batch.text("main"), batch.text("main.c"));
    let frame = batch.frames.intern(Frame { function, file, line: 12, ..Frame::default() });
    batch.samples[0].stack = batch.stack(&[frame]);
    let message = pprof(&[batch]);
    assert_eq!(text(&message, message.functions[0].filename), "main.c");
    assert_eq!(message.locations[0].lines[0].line, 12);
}

#[test]
fn each_event_has_its_own_column() {
    let mut batch = example(&[("app;main", 1), ("app;main", 2)]);
    let name = batch.text("page-faults");
    batch.samples[1].event = batch.events.intern(Event { name, ..Event::default() });
    let message = pprof(&[batch]);
    assert_eq!(sample_types(&message)[1..], [("cpu", "nanoseconds"), ("page-faults", "count")]);
    assert_eq!(message.samples[0].values, [1, 1000, 0]);
    assert_eq!(message.samples[1].values, [2, 0, 2000]);
    assert_eq!(text(&message, message.default_sample_type), "cpu");
}

#[test]
fn an_empty_profile_is_still_valid() {
    let message = pprof(&[]);
    assert_eq!(text(&message, 0), "");
    assert_eq!(sample_types(&message), [("samples", "count")]);
}
