//! The worker's side: parses DWARF, a unit at a time as addresses need it.

use std::io;

use addr2line::Context;
use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use serde::{Deserialize, Serialize};

use crate::binaries::symbols::worker::Channel;
use crate::profile::Map;

pub const SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
/// Rust's iterators inline some dozens deep.
const MAX_INLINED: usize = 128;
const MAX_TEXT: usize = 8192;

type Bytes = EndianSlice<'static, LittleEndian>;

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// The [`SECTIONS`] follow, and then those of the shared file. There is no answer.
    Load { file: u64, shared: bool },
    /// The answer is a list of places, outermost first.
    Find { file: u64, address: u64 },
}

/// A function, and the line that it is at. What is unknown is empty or 0.
#[derive(Serialize, Deserialize)]
pub struct SourceLine {
    pub function: String,
    pub file: String,
    pub line: u32,
}

pub fn serve(channel: &mut Channel) -> io::Result<()> {
    let mut files = Map::default();
    loop {
        match channel.receive()? {
            Question::Load { file, shared } => {
                let mut dwarf = receive(channel)?;
                if shared {
                    dwarf.set_sup(receive(channel)?);
                }
                files.extend(Context::from_dwarf(dwarf).map(|context| (file, context)));
            }
            Question::Find { file, address } => {
                let places = files.get(&file).and_then(|context| places(context, address).ok());
                channel.send(&places.unwrap_or_default())?;
            }
        }
    }
}

fn receive(channel: &mut Channel) -> io::Result<Dwarf<Bytes>> {
    let mut sections: Map<SectionId, &[u8]> = Map::default();
    for id in SECTIONS {
        sections.insert(id, channel.receive_bytes()?.leak());
    }
    Dwarf::load(|id| Ok(Bytes::new(sections.remove(&id).unwrap_or_default(), LittleEndian)))
}

fn places(context: &Context<Bytes>, address: u64) -> gimli::Result<Vec<SourceLine>> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT)]).into();
    let mut frames = context.find_frames(address).skip_all_loads()?;
    let mut found = Vec::new();
    while let Some(frame) = frames.next()? {
        found.push(frame);
    }
    // An inlined function without a name would only be noise.
    let named = found.iter().rev().enumerate().filter(|(at, f)| *at == 0 || f.function.is_some());
    let place = |(_, frame): (_, &addr2line::Frame<'_, Bytes>)| SourceLine {
        function: text(frame.function.as_ref().map_or(&[], |function| function.name.slice())),
        file: text(frame.location.as_ref().and_then(|at| at.file).unwrap_or_default().as_bytes()),
        line: frame.location.as_ref().and_then(|at| at.line).unwrap_or(0),
    };
    Ok(named.take(MAX_INLINED).map(place).collect())
}
