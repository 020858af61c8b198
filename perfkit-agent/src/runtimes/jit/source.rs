//! A perf map or a jitdump, read as it grows, and what is known of when each part was written.

use std::io::BufReader;

use super::names::{Names, TimeRange};
use crate::binaries::access::{Cursor, ForeignFile, Version};
use crate::sys::{monotonic_now, unix_offset};

/// The most that is read of a file at once.
const MAX_READ: u64 = 64 << 20;
const TAIL: usize = 64;
/// A file's time comes from a clock that is up to one tick behind, at 100 Hz.
const TICK: u64 = 10_000_000;

/// The bytes of a file that have yet to be read.
#[derive(Clone, Copy)]
pub struct Part {
    pub position: u64,
    pub len: u64,
    pub written: TimeRange,
}

/// Reads the whole entries of a part, and returns how many bytes they took.
pub type Parse = fn(&mut BufReader<Cursor<'_>>, Part, &mut Names) -> Option<u64>;

pub struct Source {
    pub file: ForeignFile,
    parse: Parse,
    position: u64,
    /// The bytes before that, which change if the file is written anew.
    tail: Option<[u8; TAIL]>,
    /// Whatever has not been read was written after this time.
    read_at: u64,
    /// Its size when it was opened, and the latest time at which that much was written.
    opened: Option<(u64, u64)>,
}

fn last_written(file: &Version) -> u64 {
    let unix = file.seconds.saturating_mul(1_000_000_000).saturating_add(file.nanoseconds);
    let modified = unix.saturating_sub(unix_offset()).max(0) as u64;
    (modified + TICK).min(monotonic_now())
}

impl Source {
    pub fn new(file: ForeignFile, parse: Parse) -> Self {
        let opened = file.stat().ok().map(|it| (it.version.size, last_written(&it.version)));
        Self { file, parse, position: 0, tail: Some([0; TAIL]), read_at: 0, opened }
    }

    fn tail(&self) -> Option<[u8; TAIL]> {
        let (mut tail, len) = ([0; TAIL], self.position.min(TAIL as u64));
        self.file.read_exact_at(&mut tail[..len as usize], self.position - len).ok().map(|()| tail)
    }

    /// Reads what has been added since the last call.
    pub fn read(&mut self, names: &mut Names) -> Option<()> {
        let (now, file) = (monotonic_now(), self.file.stat().ok()?.version);
        let latest = last_written(&file).max(self.read_at + 1);
        let written = TimeRange { earliest: self.read_at, latest };
        let tail = self.tail();
        if self.file.is_stalled() {
            return None;
        }
        if file.size < self.position || tail != self.tail {
            names.replace_all(written);
            (self.position, self.tail) = (0, Some([0; TAIL]));
        }
        if let Some((size, latest)) = self.opened.take() {
            self.read_until(size.min(file.size), TimeRange { earliest: 0, latest }, names)?;
        }
        self.read_until(file.size, written, names)?;
        if self.position == file.size {
            self.read_at = now;
        }
        Some(())
    }

    /// Reads the file of a finished recording, whose clock cannot be compared with the file's time.
    pub fn read_untimed(&mut self, names: &mut Names) -> Option<()> {
        let size = self.file.stat().ok()?.version.size;
        self.read_until(size, TimeRange::UNKNOWN, names)?;
        // What was not read may have replaced any of the rest.
        (size <= MAX_READ).then_some(())
    }

    fn read_until(&mut self, end: u64, written: TimeRange, names: &mut Names) -> Option<()> {
        let (position, len) = (self.position, end.saturating_sub(self.position).min(MAX_READ));
        if len > 0 {
            let mut reader = BufReader::with_capacity(1 << 16, self.file.cursor(position));
            self.position += (self.parse)(&mut reader, Part { position, len, written }, names)?;
            self.tail = self.tail();
        }
        Some(())
    }
}
