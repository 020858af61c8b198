//! A code object's table of lines, as CPython's `InternalDocs/code_objects.md` and
//! `Objects/lnotab_notes.txt` describe it.

const NO_LOCATION: u8 = 15;
const NO_LINE: i8 = -128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Until 3.9, pairs of steps to where each line starts. Frames count in bytes.
    Increments,
    /// In 3.10, pairs of a length and the step to its line. From here on, frames count in instructions.
    Ranges,
    Locations,
}

/// The end of each range of instructions, and its line, or 0 if it has none.
pub fn decode(format: Format, table: &[u8], first_line: u32) -> Vec<(u32, u32)> {
    let pairs = table.as_chunks().0.iter().map(|&[bytes, lines]| (u32::from(bytes), lines as i8));
    let (mut end, mut line) = (0u32, first_line);
    let pair = |(bytes, lines): (u32, i8)| {
        let before = line;
        end = end.saturating_add(bytes);
        if (format, lines) == (Format::Ranges, NO_LINE) {
            return (end / 2, 0);
        }
        line = line.wrapping_add_signed(lines.into());
        if format == Format::Ranges { (end / 2, line) } else { (end, before) }
    };
    match format {
        Format::Increments => pairs.chain([(u32::MAX, 0)]).map(pair).collect(),
        Format::Ranges => pairs.map(pair).collect(),
        Format::Locations => locations(table, first_line).collect(),
    }
}

fn locations(table: &[u8], first_line: u32) -> impl Iterator<Item = (u32, u32)> {
    let (mut end, mut line) = (0u32, first_line);
    // Only the first byte of an entry has its top bit set.
    table.chunk_by(|_, next| next & 0x80 == 0).map(move |entry| {
        let form = entry[0] >> 3 & 15;
        end = end.saturating_add(u32::from(entry[0] & 7) + 1);
        line = line.wrapping_add_signed(match form {
            10..=12 => i32::from(form - 10),
            13 | 14 => signed(&entry[1..]),
            _ => 0,
        });
        (end, if form == NO_LOCATION { 0 } else { line })
    })
}

/// Six bits a byte, lowest first, and the lowest of all is the sign.
fn signed(bytes: &[u8]) -> i32 {
    let len = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let number =
        bytes[..len].iter().rfold(0u32, |number, byte| number << 6 | u32::from(byte & 0x3f));
    let size = (number >> 1) as i32;
    if number & 1 == 0 { size } else { -size }
}

#[cfg(test)]
mod tests {
    use super::{Format, decode};

    #[test]
    fn a_pair_starts_a_line_until_3_9_and_ends_one_in_3_10() {
        assert_eq!(
            decode(Format::Increments, &[0, 1, 6, 0xfe], 10),
            [(0, 10), (6, 11), (u32::MAX, 9)]
        );
        assert_eq!(
            decode(Format::Ranges, &[6, 1, 2, 0x80, 4, 0xfe], 10),
            [(3, 11), (4, 0), (6, 9)]
        );
    }

    #[test]
    fn each_form_moves_the_line_as_it_says() {
        let short = [0x80, 0x12];
        let next_line = [0xd9, 4, 9];
        let back_three = [0xe8, 7];
        let forward_a_hundred = [0xf7, 0x48, 3, 0, 1, 1];
        let table = [&short[..], &next_line, &back_three, &[0xf8], &forward_a_hundred].concat();
        let lines = decode(Format::Locations, &table, 10);
        assert_eq!(lines, [(1, 10), (3, 11), (4, 8), (5, 0), (13, 108)]);
    }
}
