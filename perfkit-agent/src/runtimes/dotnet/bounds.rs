//! Where in a compiled method each piece of its intermediate code starts (`debuginfostore.cpp`).

use perfkit_common::runtimes::Memory;

use crate::runtimes::LiveMemory;

const MAX_BYTES: usize = 1 << 16;
const MAX_BOUNDS: u32 = 1 << 14;
/// The first byte tells which of these precede the bounds.
const HAS_PATCHPOINTS: u64 = 1;
const HAS_INLINING: u64 = 2;
/// Offsets count from this, since the first three stand for an epilogue, a prologue and no code.
const FIRST_OFFSET: u32 = 3;

/// Numbers in groups of three bits, highest first, each in half a byte with a bit that tells of more.
struct Nibbles<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Nibbles<'a> {
    fn next(&mut self) -> Option<u32> {
        let mut value = 0u32;
        loop {
            let nibble = self.bytes.get(self.position / 2)? >> (self.position % 2 * 4);
            (self.position, value) = (self.position + 1, value << 3 | u32::from(nibble & 7));
            if nibble & 8 == 0 {
                return Some(value);
            }
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position.div_ceil(2)..]
    }
}

/// From a `RealCodeHeader`, which starts with their address.
pub fn read(header: u64, version: u32, memory: &mut LiveMemory) -> Option<Vec<(u32, u32)>> {
    let start = memory.peek(header);
    let (flags, mut at) = (memory.word(start)?, start.wrapping_add(1));
    if flags & HAS_PATCHPOINTS != 0 {
        let (locals, fixed) = if version < 10 { (8, 32) } else { (16, 40) };
        at = at.wrapping_add(fixed + (memory.field(at, locals) & 0xffff_ffff) * 4);
    }
    if flags & HAS_INLINING != 0 {
        at = at.wrapping_add(4 + (memory.peek(at) & 0xffff_ffff));
    }
    let sizes = [0, 8, 16].map(|it| memory.field(at, it).to_le_bytes()).concat();
    let mut sizes = Nibbles { bytes: &sizes, position: 0 };
    let mut len = sizes.next()?;
    if len == u32::MAX {
        // A profiler has rewritten the method, and the size of its first bounds follows too.
        (len, _) = (sizes.next()?, sizes.next()?);
    }
    sizes.next()?;
    let bytes = memory
        .bytes(at.wrapping_add(sizes.position.div_ceil(2) as u64), (len as usize).min(MAX_BYTES))?;
    decode(&bytes, version)
}

/// Each offset in the machine code, ascending, and that in the intermediate code.
pub fn decode(bytes: &[u8], version: u32) -> Option<Vec<(u32, u32)>> {
    let mut nibbles = Nibbles { bytes, position: 0 };
    let count = nibbles.next()?.min(MAX_BOUNDS) as usize;
    let entries: Vec<(u32, u32)> = if version < 10 {
        (0..count)
            .map(|_| Some((nibbles.next()?, nibbles.next()?)).filter(|_| nibbles.next().is_some()))
            .collect::<Option<_>>()?
    } else {
        // Each has two bits for its kind, and then its two numbers in as many bits as the largest needs.
        let [first, second] = [nibbles.next()?, nibbles.next()?].map(|it| it.min(31) as usize + 1);
        let bytes = nibbles.rest();
        let field = |start: usize, len: usize| {
            (start..start + len).try_rfold(0, |value, bit| {
                Some(value << 1 | u32::from(bytes.get(bit / 8)? >> (bit % 8) & 1))
            })
        };
        let starts = (0..count).map(|index| index * (2 + first + second) + 2);
        starts.map(|at| field(at, first).zip(field(at + first, second))).collect::<Option<_>>()?
    };
    let mut offset = 0u32;
    let bounds = entries.into_iter().filter_map(|(distance, place)| {
        offset = offset.saturating_add(distance);
        Some((offset, place.checked_sub(FIRST_OFFSET)?))
    });
    Some(bounds.collect())
}
