//! A code object's table of locations, as CPython's `InternalDocs/code_objects.md` describes it.

const NO_LOCATION: u8 = 15;

/// The end of each range of instructions, in units of two bytes, and its line, or 0 if it has none.
pub fn decode(table: &[u8], first_line: u32) -> impl Iterator<Item = (u32, u32)> {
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
    #[test]
    fn each_form_moves_the_line_as_it_says() {
        let short = [0x80, 0x12];
        let next_line = [0xd9, 4, 9];
        let back_three = [0xe8, 7];
        let forward_a_hundred = [0xf7, 0x48, 3, 0, 1, 1];
        let table = [&short[..], &next_line, &back_three, &[0xf8], &forward_a_hundred].concat();
        let lines = Vec::from_iter(super::decode(&table, 10));
        assert_eq!(lines, [(1, 10), (3, 11), (4, 8), (5, 0), (13, 108)]);
    }
}
