//! `perf-PID.map`: a line of `START SIZE NAME` for each function, the numbers in hexadecimal.

use std::io::{BufRead, BufReader, Read};

use super::names::{MAX_NAME, Names, TimeRange};
use super::source::Part;
use crate::binaries::access::Cursor;

/// A last line without its end is still being written, and waits for the next time.
pub fn parse(file: &mut BufReader<Cursor<'_>>, part: Part, names: &mut Names) -> Option<u64> {
    let Part { len, written, .. } = part;
    let (mut file, mut line, mut done) = (file.take(len), Vec::new(), 0);
    loop {
        line.clear();
        let mut head = file.by_ref().take(2 * MAX_NAME as u64);
        head.read_until(b'\n', &mut line).ok()?;
        if !line.ends_with(b"\n") {
            if head.limit() > 0 {
                return Some(done);
            }
            file.skip_until(b'\n').ok()?;
        }
        done = len - file.limit();
        add(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line), written, names);
    }
}

fn add(mut line: &[u8], written: TimeRange, names: &mut Names) -> Option<()> {
    let mut number = || {
        let text = line.trim_ascii_start();
        let digits;
        (digits, line) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
        u64::from_str_radix(str::from_utf8(digits).ok()?.trim_start_matches("0x"), 16).ok()
    };
    let (start, size) = (number()?, number()?);
    let name = Some(line.trim_ascii()).filter(|name| !name.is_empty())?;
    names.add(start, size, name, written);
    Some(())
}
