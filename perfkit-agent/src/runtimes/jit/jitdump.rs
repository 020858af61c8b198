//! jitdump, as `tools/perf/Documentation/jitdump-specification.txt` in Linux describes it.

use std::io::{BufReader, Read};

use super::names::{MAX_NAME, Names, TimeRange};
use super::source::Part;
use crate::binaries::access::Cursor;

const MAGIC: u32 = 0x4a69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// The header and each record start with this much.
const PREFIX: u64 = 16;
/// The fixed part of a load, between its prefix and its name.
const LOAD: usize = 40;
/// The offset of the header's flags, and the one that says that times are the CPU's own counter.
const FLAGS: u64 = 32;
const ARCH_TIMESTAMP: u64 = 1;

/// A last record that is not whole waits for the next time.
pub fn parse(file: &mut BufReader<Cursor<'_>>, part: Part, names: &mut Names) -> Option<u64> {
    let Part { position, len, written } = part;
    let mut flags = [0; 8];
    file.get_ref().file.read_exact_at(&mut flags, FLAGS).ok()?;
    let is_monotonic = u64::from_ne_bytes(flags) & ARCH_TIMESTAMP == 0;
    let mut done = 0;
    while len - done >= PREFIX {
        let mut prefix = [0u32; 4];
        file.read_exact(bytemuck::bytes_of_mut(&mut prefix)).ok()?;
        let (kind, size) = match prefix {
            [MAGIC, _, size, _] if position + done == 0 => (None, u64::from(size)),
            _ if position + done == 0 => return None,
            [kind, size, ..] => (Some(kind), size.into()),
        };
        if !(PREFIX..=len - done).contains(&size) {
            break;
        }
        let mut body = vec![0; ((size - PREFIX) as usize).min(LOAD + MAX_NAME)];
        file.read_exact(&mut body).ok()?;
        file.seek_relative((size - PREFIX) as i64 - body.len() as i64).ok()?;
        done += size;
        // Both start with the pid, the tid and the address of the mapping.
        let words =
            Vec::from_iter(body.as_chunks().0.iter().take(5).map(|&word| u64::from_ne_bytes(word)));
        let time = bytemuck::cast::<_, [u64; 2]>(prefix)[1];
        // A time after the write is that of some other clock.
        let is_exact = is_monotonic && (1..=written.latest).contains(&time);
        let time = if is_exact { TimeRange::at(time) } else { written };
        match (kind, &words[..]) {
            (Some(CODE_LOAD), &[_, _, start, size, _]) => {
                names.add(start, size, body[LOAD..].split(|&byte| byte == 0).next()?, time);
            }
            (Some(CODE_MOVE), &[_, _, from, to, size]) => names.relocate(from, to, size, time),
            _ => {}
        }
    }
    Some(done)
}
