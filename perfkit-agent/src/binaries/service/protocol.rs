//! The messages between perfkit and a worker. Each is a length, and that many bytes of postcard.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::arch::Intact;
use crate::binaries::Unwinding;
use crate::binaries::read_set::ReadSet;

const MAX_MESSAGE: usize = 16 << 20;
/// A binary, and at most one file that was split off it.
pub const MAX_FILES: usize = 2;

/// A worker's job, whose name is its `argv[0]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    Binaries,
    Dwarf,
}

impl Job {
    pub fn name(self) -> &'static str {
        match self {
            Self::Binaries => "perfkit-binaries",
            Self::Dwarf => "perfkit-dwarf",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    /// The answer is an `Elf`.
    Headers,
    /// The answer has the addresses of each symbol, if there is one.
    Symbols { names: Vec<String>, hidden: bool },
    /// The answer has the addresses of the part that was split off the function at an address, if any.
    ColdPart(u64),
    /// The answer has the `Calls` of the function at an address, if there is one.
    Calls(u64),
    /// The answer has the address of the slot for a function that is imported, if there is one.
    Import(String),
    /// The answer has each `Function` whose symbol starts with one of these.
    Functions(Vec<String>),
    /// The answer has one page of each `Symbol`, if there are so many.
    AllFunctions(u32),
    /// The answer has each `Marker`.
    Markers,
    /// The answer tells whether DWARF has an inlined function of this name.
    IsInlined(String),
    /// The answer has the `ProbePoints` of the function at each address, if it is one.
    ProbePoints(Vec<(u64, Intact)>),
    /// The answer has the addresses of the variables of Go's heap profile, if there are any.
    GoHeap,
    /// The answer is a `Table`.
    Table { chunk: u64, unwinding: Unwinding },
    /// The answer is a `Span` from a binary, and from any file with its symbols.
    Name { address: u64, deep: bool },
    /// Likewise from a file of DWARF, and from any that it shares. There is none if they are too large.
    Lines { address: u64, deep: bool },
}

/// The descriptors of the files that are lent come with it, and are closed once it is answered.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The worker may keep what it has parsed under this, so it always goes with the same files.
    pub id: u64,
    /// Those that will not be asked about again.
    pub dropped: Vec<u64>,
    pub files: Vec<FileInfo>,
    pub question: Question,
}

#[derive(Serialize, Deserialize)]
pub struct FileInfo {
    pub size: u64,
    pub is_lent: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The first message, with the reason if the worker's system calls could not be filtered.
    Ready { unconfined: Option<String> },
    /// Asks for a part of a file that is not lent. perfkit sends the bytes, or none if it cannot.
    Read { file: usize, offset: u64, len: u64 },
    /// The answer follows in the same message.
    Answer(ReadSet),
    /// A file could not be read.
    Unreadable,
}

/// Sends a value, and then any bytes, as one message.
pub fn send(mut socket: impl Write, value: &impl Serialize, rest: &[u8]) -> io::Result<()> {
    let mut message = postcard::to_extend(value, vec![0; 4]).map_err(io::Error::other)?;
    message.extend_from_slice(rest);
    let len = message.len() as u32 - 4;
    message[..4].copy_from_slice(&len.to_ne_bytes());
    socket.write_all(&message)
}

pub fn receive(mut socket: impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    socket.read_exact(&mut len)?;
    let len = Some(u32::from_ne_bytes(len) as usize).filter(|&len| len <= MAX_MESSAGE);
    let mut message = vec![0; len.ok_or(io::ErrorKind::InvalidData)?];
    socket.read_exact(&mut message)?;
    Ok(message)
}

/// The value that some bytes start with, and the rest.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> io::Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|_| io::ErrorKind::InvalidData.into())
}
