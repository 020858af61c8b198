//! The lines of an instruction sequence.
//!
//! It has an entry for each place where the line changes, and a set of those places with ranks, which is
//! `succ_index_table` in `iseq.c`.

use perfkit_common::runtimes::Memory;
use perfkit_common::runtimes::ruby::Offsets;

use crate::runtimes::LiveMemory;

const MAX_WORDS: u32 = 1 << 16;
/// The set starts with the ranks of the first places, in seven bits each and nine to a word.
const RANKED: usize = 54;
const RANKED_WORDS: usize = 6;
/// Blocks follow, each of two words of ranks and then a bit for each place.
const BLOCK_PLACES: usize = 512;
const BLOCK_WORDS: usize = 10;

/// The end of each range of offsets, and its line. An offset is that of the next instruction.
pub fn read(
    at: &Offsets,
    body: u64,
    first_line: u32,
    memory: &mut LiveMemory,
) -> Option<Vec<(u32, u32)>> {
    let [words, count] =
        [at.body_words, at.body_line_count].map(|it| memory.field(body, it) as u32);
    let [entries, set] = [at.body_lines, at.body_line_index].map(|it| memory.field(body, it));
    let (places, entry_bytes) = (words.min(MAX_WORDS) as usize, at.line_bytes as usize);
    let entries = memory.bytes(entries, (count as usize).min(places) * entry_bytes)?;
    let set_words = RANKED_WORDS.min(places.div_ceil(9))
        + places.saturating_sub(RANKED).div_ceil(BLOCK_PLACES) * BLOCK_WORDS;
    let set = if count > 1 { memory.bytes(set, set_words * 8)? } else { Vec::new() };
    let set = Vec::from_iter(set.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    let mut lines = vec![(1, first_line)];
    let mut rank = 1;
    for place in 0..places {
        rank = match place.checked_sub(RANKED) {
            _ if set.is_empty() => rank,
            None => set[place / 9] as usize >> (place % 9 * 7) & 0x7f,
            Some(bit) => {
                let word =
                    RANKED_WORDS + bit / BLOCK_PLACES * BLOCK_WORDS + 2 + bit % BLOCK_PLACES / 64;
                rank + (set[word] >> (bit % 64) & 1) as usize
            }
        };
        let entry =
            entries.get(rank.saturating_sub(1) * entry_bytes..).and_then(<[u8]>::first_chunk);
        lines.push((
            place as u32 + 2,
            entry.map_or(0, |&line| i32::from_le_bytes(line).max(0) as u32),
        ));
    }
    Some(lines)
}
