//! The lines of a text input, and the count of those that its reader could not place.

use std::io::Read;
use std::ops::Range;

use anyhow::{Result, ensure};

const LONGEST_LINE: usize = 4 << 20;
/// Small enough to stay in the CPU's cache.
const CHUNK: usize = 256 << 10;

pub struct Lines<'a> {
    stream: Box<dyn Read + 'a>,
    pub name: &'a str,
    buffer: Vec<u8>,
    line: Range<usize>,
    /// Where the next line starts.
    next: usize,
    pub number: u64,
    /// The current line is the last, and has no line end.
    pub is_unfinished: bool,
    unplaced: u64,
    first_unplaced: String,
}

impl<'a> Lines<'a> {
    pub fn new(stream: Box<dyn Read + 'a>, name: &'a str) -> Result<Self> {
        let mut lines = Self {
            stream,
            name,
            buffer: Vec::new(),
            line: 0..0,
            next: 0,
            number: 0,
            is_unfinished: false,
            unplaced: 0,
            first_unplaced: String::new(),
        };
        while memchr::memchr(b'\n', &lines.buffer).is_none() && lines.fill()? {}
        let is_cr_only =
            !lines.buffer.contains(&b'\n') && lines.buffer.trim_ascii().contains(&b'\r');
        ensure!(
            !is_cr_only || lines.buffer.contains(&0),
            "its lines end in a bare CR; save it with LF or CRLF line ends"
        );
        Ok(lines)
    }

    /// Some of the text that is yet to come.
    pub fn ahead(&self) -> &[u8] {
        without_bom(&self.buffer[self.next..])
    }

    /// Moves to the next line, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some(length) = memchr::memchr(b'\n', &self.buffer[self.next..]) {
                self.check(length)?;
                self.line = self.next..self.next + length;
                self.next += length + 1;
                break;
            }
            if !self.fill()? {
                if self.buffer.is_empty() {
                    return Ok(false);
                }
                self.line = 0..self.buffer.len();
                (self.next, self.is_unfinished) = (self.buffer.len(), true);
                break;
            }
        }
        self.number += 1;
        Ok(true)
    }

    /// The current line, without its end. Files that were joined have a BOM on later lines too.
    pub fn line(&self) -> &[u8] {
        let line = without_bom(&self.buffer[self.line.clone()]);
        line.strip_suffix(b"\r").unwrap_or(line)
    }

    /// Counts a line as one that is no part of any sample.
    pub fn skip(&mut self, number: u64, text: &str) {
        if self.unplaced == 0 {
            self.first_unplaced = format!("line {number}: {}", quoted(text));
        }
        self.unplaced += 1;
    }

    pub fn warn_of_skipped(&self, format: &str) {
        let (name, first) = (self.name, &self.first_unplaced);
        match self.unplaced {
            0 => {}
            1 => log::warn!("{name}: skipped 1 line that is not {format}, {first}"),
            count => {
                log::warn!("{name}: skipped {count} lines that are not {format}, first {first}")
            }
        }
    }

    fn check(&self, length: usize) -> Result<()> {
        ensure!(length <= LONGEST_LINE, "line {} is over the limit of 4 MiB", self.number + 1);
        Ok(())
    }

    /// Drops the lines that were read, and reads on. The buffer holds no whole line.
    fn fill(&mut self) -> Result<bool> {
        self.buffer.drain(..self.next);
        (self.line, self.next) = (0..0, 0);
        self.check(self.buffer.len())?;
        self.buffer.reserve(CHUNK);
        Ok(self.stream.by_ref().take(CHUNK as u64).read_to_end(&mut self.buffer)? > 0)
    }
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}

/// The start of a line, for a message.
pub fn quoted(line: &str) -> String {
    format!("\"{}\"", crate::render::shortened(line.trim(), 100))
}
