//! The files and lines in a portable PDB.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::metadata::{Bytes, DOCUMENT, METHOD_SOURCE, Metadata};

const MAX_POINTS: usize = 1 << 14;
const MAX_PATH: usize = 4096;
/// Of all the files that are kept, for all processes.
const MAX_BYTES: usize = 64 << 20;

static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Where each statement starts in a method's intermediate code, and its line. Never empty.
pub type Points = Vec<(u32, u32)>;

pub struct Pdb {
    bytes: Box<[u8]>,
    metadata: Metadata,
}

/// A compressed integer, and the bits that it has room for.
fn number(bytes: &mut &[u8]) -> Option<(u32, u32)> {
    let (len, bits) = match bytes.first()? {
        0..0x80 => (1, 7),
        0x80..0xc0 => (2, 14),
        _ => (4, 29),
    };
    let value = bytes.split_off(..len)?.iter().fold(0, |value, &byte| value << 8 | u32::from(byte));
    Some((value & ((1 << bits) - 1), bits))
}

/// Its sign is in its lowest bit.
fn signed((value, bits): (u32, u32)) -> i32 {
    (value >> 1) as i32 - ((value & 1) << (bits - 1)) as i32
}

impl Drop for Pdb {
    fn drop(&mut self) {
        BYTES.fetch_sub(self.bytes.len(), Relaxed);
    }
}

impl Pdb {
    /// How large the next may be.
    pub fn room() -> usize {
        MAX_BYTES.saturating_sub(BYTES.load(Relaxed))
    }

    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let metadata = Metadata::read(0, &mut Bytes(&bytes))?;
        BYTES.fetch_add(bytes.len(), Relaxed);
        Some(Self { bytes: bytes.into(), metadata })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_id(&self, id: &[u8]) -> bool {
        self.bytes.get(self.metadata.pdb as usize..).is_some_and(|it| it.starts_with(id))
    }

    fn blob(&self, index: u32) -> Option<&[u8]> {
        let mut rest = self.bytes.get(self.metadata.blobs as usize + index as usize..)?;
        let len = number(&mut rest)?.0;
        rest.get(..len as usize)
    }

    fn cell(&self, table: usize, row: u32, column: usize) -> Option<u32> {
        self.metadata.cell(table, row, column, &mut Bytes(&self.bytes))
    }

    /// A separator, and then each part.
    fn path(&self, document: u32) -> Option<String> {
        let mut parts = self.blob(self.cell(DOCUMENT, document, 0)?)?;
        let (separator, mut path) = (*parts.split_off_first()?, Vec::new());
        while let Some((part, _)) = number(&mut parts).filter(|_| path.len() < MAX_PATH) {
            path.extend(self.blob(part)?.iter().take(MAX_PATH));
            path.push(separator);
        }
        path.pop();
        Some(String::from_utf8_lossy(&path).replace('\0', ""))
    }

    /// A method's file and its statements. Those in any further file are left out.
    pub fn source_of(&self, row: u32) -> Option<(String, Points)> {
        let bytes = &mut self.blob(self.cell(METHOD_SOURCE, row, 1)?)?;
        number(bytes)?;
        let own = self
            .cell(METHOD_SOURCE, row, 0)
            .filter(|&it| it != 0)
            .or_else(|| Some(number(bytes)?.0))?;
        let (mut document, mut offset, mut line, mut points) =
            (own, None::<u32>, None::<u32>, Vec::new());
        while let Some((distance, _)) = number(bytes).filter(|_| points.len() < MAX_POINTS) {
            if distance == 0 && offset.is_some() {
                document = number(bytes)?.0;
                continue;
            }
            let start = *offset.insert(offset.unwrap_or(0).saturating_add(distance));
            // A statement without lines and columns is hidden.
            if (number(bytes)?.0, number(bytes)?.0) != (0, 0) {
                let (step, _column) = (number(bytes)?, number(bytes)?);
                let line = *line
                    .insert(line.map_or(step.0, |last| last.wrapping_add_signed(signed(step))));
                points.extend((document == own).then_some((start, line)));
            }
        }
        Some((self.path(own)?, points)).filter(|it| !it.1.is_empty())
    }
}
