use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

fn open(folder: &Path, limit: u64) -> Spool {
    Spool::open(folder, limit, Arc::default()).unwrap()
}

fn bodies(spool: &mut Spool) -> Vec<Vec<u8>> {
    Vec::from_iter(spool.entries()).into_iter().filter_map(|entry| spool.read(entry)).collect()
}

#[test]
fn a_full_spool_drops_the_oldest_but_not_one_in_flight_and_remembers_the_count() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = open(folder.path(), 3 * (files::OVERHEAD + 1));
    spool.push(b"a", 1);
    spool.in_flight = Some(spool.last_id);
    for (body, samples) in [(b"b", 2), (b"c", 4), (b"d", 8), (b"e", 16)] {
        spool.push(body, samples);
    }
    spool.push(&[0; 200], 32);
    spool.settle(&[("spool_full".into(), 2)]);
    drop(spool);
    let mut spool = open(folder.path(), 1000);
    assert_eq!(bodies(&mut spool), [b"a", b"d", b"e"]);
    assert_eq!(spool.losses(), [("spool_full".into(), 36)]);
}

#[test]
fn what_the_disk_does_not_take_waits_in_bounded_memory_until_it_does() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = open(folder.path(), u64::MAX);
    spool.push(b"saved", 1);
    let obstacle = folder.path().join("draft");
    fs::create_dir(&obstacle).unwrap();
    spool.push(b"oldest in memory", 2);
    spool.push(&vec![0; MEMORY_LIMIT as usize - 10], 4);
    spool.push(b"newest", 8);
    let samples = |spool: &Spool| Vec::from_iter(spool.entries().map(|entry| entry.samples));
    assert_eq!(samples(&spool), [1, 4, 8]);
    let delivered = spool.entries().nth(1).unwrap();
    spool.remove(delivered.id);
    fs::remove_dir(obstacle).unwrap();
    drop(spool);
    let mut spool = open(folder.path(), u64::MAX);
    assert_eq!(bodies(&mut spool), [&b"saved"[..], b"newest"]);
    assert_eq!(spool.losses(), [("spool_error".into(), 2)]);
}

#[test]
fn a_crash_between_counting_and_deleting_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = open(folder.path(), 1000);
    spool.push(b"a", 5);
    spool.charge("refused", 5, spool.last_id);
    drop(spool);
    let spool = open(folder.path(), 1000);
    assert_eq!((spool.entries().count(), spool.losses()), (0, vec![("refused".into(), 5)]));
}

#[test]
fn a_spool_of_version_1_is_read() {
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/corpus/spool-1");
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(kept).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    let mut spool = open(folder.path(), 1000);
    assert_eq!(Vec::from_iter(spool.entries().map(|entry| entry.samples)), [7]);
    assert_eq!(bodies(&mut spool), [b"a batch of seven samples\n"]);
    assert_eq!(spool.losses(), [("spool_full".into(), 3)]);
}

#[test]
fn pauses_double_up_to_a_minute_and_differ() {
    for (failures, longest) in [(0, 250), (3, 2000), (u32::MAX, 60_000)] {
        let pauses = BTreeSet::from_iter((0..20).map(|_| delivery::pause(failures)));
        let range = Duration::from_millis(longest / 2)..=Duration::from_millis(longest);
        assert!(pauses.len() > 10 && pauses.iter().all(|it| range.contains(it)), "{pauses:?}");
    }
}
