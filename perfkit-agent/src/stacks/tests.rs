//! Messages in and named stacks out, for processes that exist only in those messages.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use bytemuck::Zeroable;
use perfkit_common::message::Unfinished;
use perfkit_common::reason::{Loss, Truncation};
use rustix::fs::{major, minor};
use tempfile::TempDir;

use super::BatchSymbolizer;
use super::assembler::Assembler;
use crate::binaries::mappings::{MappedFile, Region};
use crate::processes::Record;
use crate::sources::{Message, Options, StackCopy, StackMemory, UnwinderMaps};

/// Each function starts at a multiple of 0x100. `outer` has a frame of 32 bytes, and `leaf` none.
const PROGRAM: &str = "
.macro function name
.balign 0x100
.type \\name, @function
.size \\name, 0x100
\\name: .cfi_startproc
.endm
function leaf
    nop; ret; .cfi_endproc
function outer
    sub $24, %rsp; .cfi_def_cfa_offset 32; call leaf; nop; .cfi_endproc
function _start
    .cfi_undefined rip; call outer; nop; .cfi_endproc
";
const TEXT: u64 = 0x1000;
/// Higher than any pid that Linux gives.
const PARENT: u32 = 5_000_000;
const CHILD: u32 = 5_000_001;

struct Machine {
    folder: TempDir,
    assembler: Assembler,
    time: u64,
}

impl Machine {
    fn new() -> Self {
        let maps = UnwinderMaps::private().unwrap();
        let assembler = Assembler::new(maps, &Options::default(), None);
        Self { folder: tempfile::tempdir().unwrap(), assembler, time: 0 }
    }

    fn send(&mut self, message: Message) {
        self.time += 1;
        self.assembler.handle(self.time, message);
    }

    /// Has a process run the program, with another name for `leaf`, and its code at `start`.
    fn exec(&mut self, pid: u32, leaf: &str, start: u64) {
        let path = self.folder.path().canonicalize().unwrap().join(leaf);
        let source = path.with_extension("s");
        std::fs::write(&source, PROGRAM.replace("leaf", leaf)).unwrap();
        let mut gcc = Command::new("gcc");
        gcc.args(["-nostdlib", "-shared", "-Wl,-z,separate-code", "-o"]).args([&path, &source]);
        assert!(gcc.status().expect("this test needs gcc").success());
        let (found, path) = (path.metadata().unwrap(), path.as_os_str().as_bytes());
        let file = MappedFile::new((major(found.dev()), minor(found.dev())), found.ino(), 0, path);
        let region = Region { start, end: start + 0x1000, offset: TEXT, file };
        self.send(Message::SideBand(Record::Exec { pid, name: [0; 16] }));
        self.send(Message::SideBand(Record::Map { pid, tid: pid, region }));
    }

    /// A sample in the leaf of the code at `start`, with so many words of its stack.
    fn sample(&mut self, pid: u32, start: u64, words: usize, period: u64) {
        let stack = [start + 0x109, 0, 0, 0, start + 0x205];
        let mut state = Unfinished::zeroed();
        (state.sample.key.pid, state.sample.key.tid, state.sample.period) = (pid, pid, period);
        (state.sample.header.time, state.walk.sp) = (self.time + 1, 0x7000_0000);
        state.walk.start(Default::default(), start + 1);
        let memory =
            StackMemory::Bytes(state.walk.sp, bytemuck::cast_slice(&stack[..words]).into());
        self.send(Message::Copied(Box::new((state, StackCopy { memory, ..StackCopy::default() }))));
    }

    /// Each sample's frames and period.
    fn named(&mut self, losses: Vec<(Loss, u64)>) -> Vec<String> {
        let batch = self.assembler.take_batch(&[], losses, self.time);
        let profile = BatchSymbolizer::new(false).symbolize(batch);
        let line = |sample: &crate::profile::Sample| {
            let names = profile.stacks[sample.stack].iter().map(|&it| profile.frame_name(it));
            format!("{} {}", Vec::from_iter(names).join(";"), sample.period)
        };
        profile.samples.iter().map(line).collect()
    }
}

#[test]
fn a_sample_has_the_code_that_its_process_had_at_its_time() {
    let mut machine = Machine::new();
    machine.exec(PARENT, "inherited", 0x40_0000);
    let fork = Record::Fork { pid: CHILD, tid: CHILD, parent: PARENT, parent_thread: PARENT };
    machine.send(Message::SideBand(fork));
    machine.sample(CHILD, 0x40_0000, 5, 10);
    machine.exec(CHILD, "replaced", 0x40_0000);
    machine.sample(CHILD, 0x40_0000, 5, 20);
    machine.sample(PARENT, 0x40_0000, 5, 30);
    let expected =
        ["_start;outer;inherited 10", "_start;outer;replaced 20", "_start;outer;inherited 30"];
    assert_eq!(machine.named(Vec::new()), expected);
}

#[test]
fn a_stack_that_is_cut_short_says_so_and_the_tally_has_every_sample() {
    let mut machine = Machine::new();
    machine.exec(PARENT, "work", 0x40_0000);
    machine.sample(PARENT, 0x40_0000, 5, 1);
    machine.sample(PARENT, 0x40_0000, 2, 1);
    let named = machine.named(vec![(Loss::BufferFull, 3)]);
    assert_eq!(named, ["_start;outer;work 1", "[truncated];outer;work 1"]);
    // No record has told of this process, and `/proc` does not have it.
    machine.sample(CHILD, 0x40_0000, 5, 1);
    assert!(machine.named(Vec::new())[0].starts_with("[truncated];"));
    let tally = &machine.assembler.builder.tally;
    assert_eq!((tally.samples, tally.complete(), tally.all_lost()), (3, 1, 3));
    assert_eq!(tally.truncated[&Truncation::UnknownMapping], 1);
}

#[test]
fn a_deleted_program_keeps_its_names() {
    let mut machine = Machine::new();
    machine.exec(PARENT, "gone", 0x7f00_0000_0000);
    std::fs::remove_file(machine.folder.path().join("gone")).unwrap();
    machine.sample(PARENT, 0x7f00_0000_0000, 5, 1);
    assert_eq!(machine.named(Vec::new()), ["_start;outer;gone 1"]);
}
