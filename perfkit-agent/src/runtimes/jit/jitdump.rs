//! jitdump, as `tools/perf/Documentation/jitdump-specification.txt` in Linux describes it.

use std::fs::File;
use std::io::{BufReader, Read};

use super::names::{MAX_NAME, Names};

const MAGIC: u32 = 0x4a69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// The header and each record start with this much.
const PREFIX: u64 = 16;
/// The fixed part of a load, between its prefix and its name.
const LOAD: usize = 40;

/// A last record that is not whole waits for the next time.
pub fn parse(
    file: &mut BufReader<&File>,
    position: u64,
    len: u64,
    names: &mut Names,
) -> Option<u64> {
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
        match (kind, &words[..]) {
            (Some(CODE_LOAD), &[_, _, start, size, _]) => {
                names.add(start, size, body[LOAD..].split(|&byte| byte == 0).next()?);
            }
            (Some(CODE_MOVE), &[_, _, from, to, size]) => names.relocate(from, to, size),
            _ => {}
        }
    }
    Some(done)
}
