//! The scripts of a process: their files, lines and classes.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use perfkit_common::runtimes::Memory;

use super::offsets::Offsets;
use super::source::{Scanner, Source};
use super::strings::{self, Characters};
use crate::profile::Map;
use crate::runtimes::LiveMemory;

/// For all the new scripts of one piece of code. Of those beyond, no line is known.
const MAX_CHARACTERS: u32 = 64 << 20;
const MAX_NEW_BYTES: usize = 8 << 20;
const MAX_REMEMBERED_BYTES: usize = 4 << 20;
const DEBUG_INFO_SCRIPT: u32 = 23;

pub struct Script {
    pub file: Box<str>,
    /// The lines before its first.
    line_offset: i32,
    source: Option<Source>,
}

impl Script {
    /// Or 0.
    pub fn line(&self, position: u32) -> u32 {
        let line = self.source.as_ref().map(|source| source.line(position));
        line.filter(|&line| line != 0)
            .map_or(0, |line| line.saturating_add_signed(self.line_offset))
    }

    pub fn class(&self, position: u32) -> Option<&str> {
        self.source.as_ref()?.class(position)
    }
}

/// By their ids, names and lengths, so that worker threads share them where they can.
#[derive(Default)]
pub struct Scripts {
    known: Map<(u64, Option<String>, u64), Arc<Script>>,
    bytes: usize,
    /// Since [`Self::begin`].
    scanned: u64,
    added_bytes: usize,
}

impl Scripts {
    /// Comes before the functions of a piece of code.
    pub fn begin(&mut self) {
        (self.scanned, self.added_bytes) = (0, 0);
    }

    /// That of a `SharedFunctionInfo`.
    pub fn of(
        &mut self,
        shared: u64,
        at: &Offsets,
        memory: &mut LiveMemory,
    ) -> Option<Arc<Script>> {
        let mut script = memory.field(shared, at.layout.shared_script);
        if at.layout.type_of(script, memory) == at.debug_info_type {
            script = memory.field(script, DEBUG_INFO_SCRIPT);
        }
        (at.layout.type_of(script, memory) == at.script_type).then_some(())?;
        let describe = |memory: &mut LiveMemory| {
            let [name, source] =
                [at.script_name, at.script_source].map(|it| memory.field(script, it));
            let characters = Characters::of(source, MAX_CHARACTERS, &at.layout, memory);
            (strings::name(name, &at.layout, memory), characters)
        };
        let (name, characters) = describe(memory);
        let len = characters.as_ref().map_or(0, Characters::count);
        let key = (memory.field(script, at.layout.script_id), name.clone(), len);
        if let Some(known) = self.known.get(&key) {
            return Some(known.clone());
        }
        let mut scanner = Scanner::default();
        let has_room =
            self.scanned + len < MAX_CHARACTERS.into() && self.added_bytes < MAX_NEW_BYTES;
        self.scanned += if has_room { len } else { 0 };
        let readable = characters.as_ref().filter(|_| has_room);
        let source = readable.and_then(|it| it.read(memory, |units| scanner.feed(units)));
        // Young strings move all the time.
        let (name, _) = Some(memory.afresh(describe)).filter(|now| *now == (name, characters))?;
        let name = name.unwrap_or_default();
        let script = Arc::new(Script {
            file: match name.strip_prefix("file://") {
                Some(path) => percent_decode_str(path).decode_utf8_lossy().into(),
                None => name.into(),
            },
            line_offset: (memory.field(script, at.script_name + 8) >> 32) as i32,
            source: source.map(|()| scanner.finish()),
        });
        if self.bytes > MAX_REMEMBERED_BYTES {
            (self.known, self.bytes) = Default::default();
        }
        let bytes = 256 + 2 * script.file.len() + script.source.as_ref().map_or(0, Source::bytes);
        (self.bytes, self.added_bytes) = (self.bytes + bytes, self.added_bytes + bytes);
        self.known.insert(key, script.clone());
        Some(script)
    }
}
