//! V8's strings, which may be made of others.

use perfkit_common::runtimes::Memory;
use perfkit_common::runtimes::v8::Layout;

use crate::runtimes::LiveMemory;

const MAX_NAME: u32 = 1024;
/// Of the strings that one is made of.
const MAX_PARTS: usize = 256;
const CHUNK_BYTES: u64 = 256 << 10;

/// In a string's type.
const FIRST_OTHER_TYPE: u32 = 0x80;
const IS_ONE_BYTE: u32 = 8;
const IS_UNCACHED: u32 = 0x10;
const SEQUENTIAL: u32 = 0;
const JOINED: u32 = 1;
const EXTERNAL: u32 = 2;
const SLICED: u32 = 3;
const THIN: u32 = 5;

const LENGTH: u32 = 11;
/// The characters, or the first of two fields.
const FIRST: u32 = 15;
const SECOND: u32 = 23;

/// Where the characters of a string are.
#[derive(PartialEq)]
pub struct Characters(Vec<Piece>);

#[derive(Clone, Copy, PartialEq)]
struct Piece {
    address: u64,
    len: u64,
    width: u64,
}

impl Characters {
    /// Up to `most` of them. `None` unless it is a string.
    pub fn of(string: u64, most: u32, at: &Layout, memory: &mut LiveMemory) -> Option<Self> {
        let length = |string, memory: &mut LiveMemory| memory.field(string, LENGTH) & 0xffff_ffff;
        let mut ahead = vec![(string, 0, length(string, memory).min(most.into()))];
        let mut pieces = Vec::new();
        for _ in 0..MAX_PARTS {
            let Some((string, skip, len)) = ahead.pop() else { return Some(Self(pieces)) };
            let kind = Some(at.type_of(string, memory)).filter(|&it| it < FIRST_OTHER_TYPE)?;
            let width = if kind & IS_ONE_BYTE == 0 { 2 } else { 1 };
            let piece =
                |start: u64| Piece { address: start.wrapping_add(skip * width), len, width };
            match kind & 7 {
                SEQUENTIAL => pieces.push(piece(string.wrapping_add(FIRST.into()))),
                EXTERNAL if kind & IS_UNCACHED == 0 => {
                    pieces.push(piece(memory.field(string, SECOND)))
                }
                THIN => ahead.push((memory.field(string, FIRST), skip, len)),
                SLICED => {
                    let offset = memory.field(string, SECOND) >> 32;
                    ahead.push((memory.field(string, FIRST), skip + offset, len));
                }
                JOINED => {
                    let first = memory.field(string, FIRST);
                    let border = length(first, memory);
                    let taken = border.saturating_sub(skip).min(len);
                    let second =
                        (memory.field(string, SECOND), skip.saturating_sub(border), len - taken);
                    ahead.extend([second, (first, skip, taken)].into_iter().filter(|it| it.2 != 0));
                }
                _ => return None,
            }
        }
        None
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|piece| piece.len).sum()
    }

    /// Hands over the UTF-16 code units, some at a time.
    pub fn read(&self, memory: &mut LiveMemory, mut take: impl FnMut(&[u16])) -> Option<()> {
        for &Piece { address, len, width } in &self.0 {
            for done in (0..len * width).step_by(CHUNK_BYTES as usize) {
                let size = (len * width - done).min(CHUNK_BYTES) as usize;
                let bytes = memory.bytes(address.wrapping_add(done), size)?;
                take(&match width {
                    1 => Vec::from_iter(bytes.iter().map(|&byte| byte.into())),
                    _ => bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect(),
                });
            }
        }
        Some(())
    }
}

/// The start of a string that is a name.
pub fn name(string: u64, at: &Layout, memory: &mut LiveMemory) -> Option<String> {
    let mut units = Vec::new();
    Characters::of(string, MAX_NAME, at, memory)?.read(memory, |some| units.extend(some))?;
    Some(String::from_utf16_lossy(&units))
}
