//! V8's tables from code to source, after `source-position-table.cc` and `bytecode-offset-iterator.cc`.

/// The bytecodes that only make the operands of the next one wider: two and four times, and the
/// same under a debugger.
const PREFIXES: u8 = 4;

/// A `SourcePosition`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position(pub u64);

impl Position {
    /// In its function's script.
    pub fn offset(self) -> Option<u32> {
        let is_in_script = self.0 & 1 == 0;
        ((self.0 >> 1) as u32 & 0x3fff_ffff).checked_sub(1).filter(|_| is_in_script)
    }

    /// Its place in the list of inlined calls, unless it is in the outermost function.
    pub fn inlined(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Each offset in some code from which on a position holds.
pub fn decode(mut table: &[u8], major: u32) -> impl Iterator<Item = (u32, Position)> {
    // The entry of a function comes before its first bytecode.
    let (mut offset, mut position) = (-1i32, 0u64);
    std::iter::from_fn(move || {
        let (step, change) = (unsigned(&mut table)?, unsigned(&mut table)?);
        // The low bits of a step are flags.
        let step = if major < 14 { step >> 1 } else { step >> 2 };
        offset = offset.saturating_add(step as i32 & i32::MAX);
        position = position.wrapping_add((change >> 1) ^ (change & 1).wrapping_neg());
        Some((offset.max(0) as u32, Position(position)))
    })
}

/// For each bytecode, where its baseline code ends and its own offset. The prologue counts as the first.
pub fn baseline_ends(
    mut table: &[u8],
    bytecodes: &[u8],
    sizes: &[u8],
) -> impl Iterator<Item = (u32, u32)> {
    let (mut end, mut offset) = (unsigned(&mut table).unwrap_or(0) as u32, 0);
    std::iter::from_fn(move || {
        let size = |row: u8, bytecode: u8| {
            sizes.get(usize::from(row) * (sizes.len() / 3) + usize::from(bytecode)).copied()
        };
        let len = match *bytecodes.get(offset..)? {
            [prefix @ ..PREFIXES, bytecode, ..] => usize::from(size(1 + prefix % 2, bytecode)?) + 1,
            [bytecode, ..] => size(0, bytecode)?.into(),
            [] => return None,
        };
        end = end.saturating_add(unsigned(&mut table)? as u32);
        offset += len;
        Some((end, (offset - len) as u32))
    })
}

/// Seven bits a byte, lowest first.
fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
    let number = gimli::leb128::read::unsigned(&mut reader).ok()?;
    *bytes = reader.slice();
    Some(number)
}
