//! Unwinds the copy of a stack that `perf record --call-graph dwarf` takes.

use std::sync::Arc;

use perfkit_common::frame::Frame;
use perfkit_common::message::MAX_USER_FRAMES;
use perfkit_common::reason::{End, Truncation};
use perfkit_common::unwind::table::CHUNK_BYTES;
use perfkit_common::unwind::{Rule, Step, UnwindSource};

use super::attr::{Fields, word};
use super::tasks::{Space, locate};
use crate::binaries::{Binary, Row, Unwinding};
use crate::profile::Map;

const ABI_64: u64 = 2;
const MAX_ROWS: usize = 1 << 21;

pub struct Unwinder {
    /// By the index of the image and the offset of the chunk.
    tables: Map<(usize, u64), Vec<Row>>,
    rows: usize,
}

struct Recorded<'a> {
    unwinder: &'a mut Unwinder,
    space: &'a Space,
    binary: &'a mut dyn FnMut(usize) -> Option<Arc<Binary>>,
    stack: &'a [u8],
    sp: u64,
}

impl Unwinder {
    pub fn new() -> Self {
        Self { tables: Map::default(), rows: 0 }
    }

    /// Pushes an address for each frame, leaf first, and returns whether they reach the entry of
    /// the thread. `mask` says which registers the sample has.
    pub fn unwind(
        &mut self,
        (sample, mask): (&Fields, u64),
        space: &Space,
        binary: &mut dyn FnMut(usize) -> Option<Arc<Binary>>,
        mut push: impl FnMut(u64),
    ) -> bool {
        let Some(mut walk) = crate::arch::user_registers(sample.registers, mask) else {
            return false;
        };
        let ip = walk.ip;
        if sample.registers_abi != ABI_64 {
            push(ip);
            return false;
        }
        let mut process =
            Recorded { unwinder: self, space, binary, stack: sample.stack, sp: walk.sp };
        for depth in 0..MAX_USER_FRAMES {
            match walk.step(&mut process) {
                Step::Frame(frame) => push(frame.0),
                Step::Last(frame, end) => {
                    push(frame.0);
                    return end == End::COMPLETE;
                }
                Step::Stop(_) => {
                    if depth == 0 {
                        push(ip);
                    }
                    break;
                }
            }
        }
        false
    }
}

impl UnwindSource for Recorded<'_> {
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        self.space.mappings.find(address).ok_or(End::truncated(Truncation::BadReturnAddress))?;
        let frame = Frame::address(address);
        let Some((image, region)) = locate(self.space, address) else {
            return Ok((frame, Rule::GUESS));
        };
        let offset = region.offset_of(address);
        if offset > Frame::MAX_OFFSET {
            return Ok((frame, Rule::GUESS));
        }
        let (chunk, within) = (offset - offset % CHUNK_BYTES, (offset % CHUNK_BYTES) as u16);
        let Unwinder { tables, rows } = self.unwinder;
        if *rows > MAX_ROWS {
            tables.clear();
            *rows = 0;
        }
        let table = tables.entry((image, chunk)).or_insert_with(|| {
            // Without the binary, a guess could skip callers and leave no sign of it.
            let unknown = || vec![(0, Rule::UNSUPPORTED)];
            let table = (self.binary)(image)
                .map_or_else(unknown, |it| it.unwind_table(chunk, Unwinding::Tables));
            *rows += table.len();
            table
        });
        Ok((frame, table[table.partition_point(|row| row.0 <= within) - 1].1))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        word(self.stack.get(address.checked_sub(self.sp)? as usize..)?, 0)
    }

    fn code_before(&mut self, address: u64) -> Option<u64> {
        let address = address.checked_sub(8)?;
        let (image, region) = locate(self.space, address)?;
        word(&(self.binary)(image)?.read(region.offset_of(address), 8)?, 0)
    }
}
