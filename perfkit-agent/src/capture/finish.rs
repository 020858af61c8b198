//! Finishes, from a copy of the stack, an unwind that the kernel had to leave.

use perfkit_common::frame::{FileId, Frame, Place};
use perfkit_common::maps::Mapping;
use perfkit_common::message::{MAX_USER_FRAMES, Unfinished};
use perfkit_common::reason::{End, Truncation};
use perfkit_common::unwind::{Machine, Rule, Step};

use super::chains::Chain;
use super::files::Files;
use super::processes::Process;
use super::ring::StackCopy;
use super::tables::Tables;
use crate::binary::mappings::Region;

/// The process as it was at the sample.
struct Saved<'a> {
    tid: u32,
    /// The mapping that the kernel stopped in, and its file.
    first: Option<(Mapping, FileId)>,
    /// `None` if its mappings contradict the kernel's.
    process: Option<&'a Process>,
    copy: &'a mut StackCopy,
    files: &'a mut Files,
    tables: &'a mut Tables,
}

/// Returns the leaf and its callers. The kernel gets the files and tables that it lacked.
pub fn finish(
    state: &Unfinished,
    copy: &mut StackCopy,
    process: &mut Process,
    files: &mut Files,
    tables: &mut Tables,
) -> (Frame, Chain) {
    let Unfinished { sample, mut walk, mapping, over_limit } = *state;
    let (tid, time, address) = (sample.key.tid, sample.header.time, walk.address());
    let in_file = (mapping.start..mapping.end).contains(&address) && mapping.file.inode != 0;
    let kernel_offset = mapping.offset.wrapping_add(address.wrapping_sub(mapping.start));
    let agrees =
        |region: &&Region| region.file.is_some() && region.offset_of(address) == kernel_offset;
    process.complete(tid, time);
    if in_file && process.mappings.find(address).filter(agrees).is_none() {
        process.read_again(tid, time);
    }
    let region = process.mappings.find(address).filter(agrees);
    let first = in_file.then(|| files.identify(mapping.file, tid, region)).flatten();
    let mut saved = Saved {
        tid,
        first: first.map(|file| (mapping, file)),
        process: (!in_file || region.is_some()).then_some(process),
        copy,
        files,
        tables,
    };

    let mut frames = std::mem::take(&mut saved.copy.frames);
    let in_kernel = frames.iter().filter(|frame| matches!(frame.place(), Place::Kernel(_))).count();
    let mut end = End::truncated(Truncation::TooDeep);
    while frames.len() < in_kernel + MAX_USER_FRAMES {
        match walk.step(&mut saved) {
            Step::Frame(frame) => {
                frames.push(frame);
                continue;
            }
            Step::Last(frame, how) => {
                frames.push(frame);
                end = how;
            }
            Step::Stop(how) => end = how,
        }
        break;
    }
    if over_limit != 0 && end != End::COMPLETE {
        end = End::truncated(Truncation::CopyLimit);
    }
    let mut frames = frames.into_iter();
    let leaf = frames.next().unwrap_or(Frame::address(address));
    (leaf, Chain { frames: frames.collect(), end })
}

impl Saved<'_> {
    /// The file and the offset at an address, or `None` in anonymous memory.
    fn locate(&mut self, address: u64) -> Result<Option<(FileId, u64)>, End> {
        let place = match self.first {
            Some((first, file)) if (first.start..first.end).contains(&address) => {
                Some((file, first.offset.wrapping_add(address - first.start)))
            }
            _ => {
                let process = self.process.ok_or(End::truncated(Truncation::UnknownMapping))?;
                let region = process.mappings.find(address).ok_or(End::truncated(
                    if process.is_complete() {
                        Truncation::BadReturnAddress
                    } else {
                        Truncation::UnknownMapping
                    },
                ))?;
                self.files.of(self.tid, region).map(|file| (file, region.offset_of(address)))
            }
        };
        Ok(place.filter(|&(_, offset)| offset <= Frame::MAX_OFFSET))
    }
}

impl Machine for Saved<'_> {
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        if let Some((file, offset)) = self.locate(address)?
            && let Some(binary) = self.files.binary(file)
        {
            return Ok((Frame::file(file, offset), self.tables.rule(file, binary, offset)));
        }
        Ok((Frame::address(address), Rule::GUESS))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        self.copy.word(address)
    }

    fn code_before(&mut self, address: u64) -> Option<u64> {
        let (file, offset) = self.locate(address.checked_sub(8)?).ok()??;
        Some(u64::from_le_bytes(*self.files.binary(file)?.read(offset, 8)?.first_chunk()?))
    }
}
