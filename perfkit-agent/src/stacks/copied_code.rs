//! Code that a program has moved from its file to anonymous memory at the same addresses, as
//! databases and browsers do to run it from huge pages. It is unwound and named as the file's.

use std::rc::Rc;

use perfkit_common::frame::FileId;
use perfkit_common::maps::Mapping;

use crate::binaries::mappings::Region;
use crate::processes::{Files, Process};
use crate::runtimes::LiveMemory;

/// So many bytes around a sampled address are compared with the file's.
const COMPARED: u64 = 256;

/// For memory that the kernel has found in the midst of a file's mappings: the file and the offset
/// that it starts at, if it is a copy. From now on the kernel knows which it is.
pub fn identify(
    mapping: &Mapping,
    address: u64,
    (tid, time): (u32, u64),
    process: &mut Process,
    files: &mut Files,
) -> Option<(FileId, u64)> {
    if let Some(known) = files.copy(&mapping.file) {
        return known;
    }
    // `mremap` is not reported, so the file may still seem to be there.
    let original = |process: &Process| {
        let region = process.mappings.find(address)?;
        let original = process.mappings.original(region.start).unwrap_or(region);
        original.file.is_some().then(|| original.clone())
    };
    if original(process).is_none() {
        process.read_again(tid, time);
    }
    let memory = Region { start: mapping.start, end: mapping.end, offset: 0, file: None };
    // Where the memory cannot be read, its place is all there is to go by.
    let found = original(process).and_then(|it| compare(&memory, &it, address, tid, files, true));
    let place = found.as_ref().map(|(file, region)| (*file, region.offset));
    if place.is_some() || process.is_complete() {
        files.add_copy(mapping.file, place);
    }
    settle(process, found.map_or(memory, |(_, region)| region));
    place
}

/// If the memory at an address is a copy, makes it a mapping of the file.
pub fn restore(address: u64, tid: u32, process: &mut Process, files: &mut Files) {
    let is_live = process.recorded.is_none();
    let Some(memory) = process.mappings.find(address).filter(|_| is_live) else { return };
    let Some(original) = process.mappings.original(memory.start) else { return };
    let found = compare(memory, original, address, tid, files, false);
    settle(process, found.map_or_else(|| memory.clone(), |(_, region)| region));
}

fn settle(process: &mut Process, region: Region) {
    let start = region.start;
    process.map(region);
    Rc::make_mut(&mut process.mappings).forget_original(start);
}

/// `memory` as a mapping of the file of `original`, if it has that file's code at `address`.
fn compare(
    memory: &Region,
    original: &Region,
    address: u64,
    tid: u32,
    files: &mut Files,
    if_unreadable: bool,
) -> Option<(FileId, Region)> {
    let file = files.of(tid, original)?;
    let binary = files.binary(file)?;
    let start = address - address % COMPARED;
    let offset = binary.elf().addresses_of_page(original.offset).find_map(|linked_at| {
        let linked = address.wrapping_sub(original.start).wrapping_add(linked_at);
        let (offset, first, _) =
            binary.elf().code().find(|&(_, first, size)| linked.wrapping_sub(first) < size)?;
        let offset = (offset + (linked - first)).checked_sub(address - memory.start)?;
        let theirs = binary.read(offset + (start - memory.start), COMPARED)?;
        let ours = LiveMemory::of(tid).ok().and_then(|mut it| it.bytes(start, COMPARED as usize));
        // Relocations and breakpoints change a few bytes.
        let differing = |ours: Vec<u8>| ours.iter().zip(&theirs).filter(|(a, b)| a != b).count();
        let is_same = ours.map_or(if_unreadable, |ours| differing(ours) <= theirs.len() / 8);
        is_same.then_some(offset)
    })?;
    Some((file, Region { offset, file: original.file.clone(), ..*memory }))
}
