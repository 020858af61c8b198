//! The answers about the addresses of one binary: those at hand, in the cache, and from the worker.

use std::collections::BTreeMap;

use crate::binaries::id::Id;
use crate::binaries::parse::Span;
use crate::binaries::raw_file::RawFile;
use crate::binaries::read_set::ReadSet;
use crate::binaries::service::{Failure, Question, Stored, ask};

/// Past this, the answers are forgotten, to be asked for again as they are needed.
const MAX_BYTES: usize = 8 << 20;
/// They are stored again once one part in this many is new, and at the end.
const NEW_SHARE: usize = 2;
const FEWEST_NEW: usize = 256;

/// Every method must be given the files that this was made for.
pub struct Spans {
    /// What the worker knows these files by, until a request fails.
    id: Option<Id>,
    question: fn(u64, bool) -> Question,
    /// Whether deeply nested C++ names are demangled.
    pub deep: bool,
    /// By the end of their addresses.
    known: BTreeMap<u64, Span>,
    known_bytes: usize,
    /// All that the worker has read under `id`, and that the stored answers rest on.
    reads: ReadSet,
    stored: Option<Stored>,
    unsaved: usize,
}

impl Spans {
    pub fn new(files: &[&RawFile], question: fn(u64, bool) -> Question, deep: bool) -> Self {
        let stored = Stored::find(files, &question(0, deep));
        let loaded = stored.as_ref().and_then(|it| it.load::<BTreeMap<u64, Span>>(files));
        let loaded = loaded.filter(|(known, _)| known.values().all(Span::is_sound));
        let (known, reads) = loaded.unwrap_or_default();
        let known_bytes = known.values().map(Span::bytes).sum();
        let id = Some(Id::unique());
        Self { id, question, deep, known, known_bytes, reads, stored, unsaved: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.known_bytes + self.reads.bytes()
    }

    pub fn get(&self, address: u64) -> Option<&Span> {
        let (_, span) = self.known.range(address.checked_add(1)?..).next()?;
        span.addresses.contains(&address).then_some(span)
    }

    /// Asks the worker, after which [`Self::get`] has the address. False if it has no answer.
    pub fn fetch(&mut self, files: &[&RawFile], address: u64) -> Result<bool, Failure> {
        let is_sound = |span: &Option<Span>| {
            span.as_ref().is_none_or(|it| it.is_sound() && it.addresses.contains(&address))
        };
        // After a failure, the worker may keep something whose reads are not known here.
        let id = self.id.take().ok_or(Failure::File)?;
        let (span, reads) = ask(&id, files, &(self.question)(address, self.deep), is_sound)?;
        self.id = Some(id);
        self.reads.merge(&reads);
        let Some(span) = span else { return Ok(false) };
        if self.known_bytes > MAX_BYTES {
            (self.known, self.known_bytes, self.unsaved) = Default::default();
        }
        self.known_bytes += span.bytes();
        self.known_bytes -= self.known.insert(span.addresses.end, span).map_or(0, |it| it.bytes());
        self.unsaved += 1;
        if self.unsaved >= FEWEST_NEW.max(self.known.len() / NEW_SHARE) {
            self.save();
        }
        Ok(true)
    }

    fn save(&mut self) {
        if let (Some(stored), 1..) = (&self.stored, std::mem::take(&mut self.unsaved)) {
            stored.save(&self.known, &self.reads);
        }
    }
}

impl Drop for Spans {
    fn drop(&mut self) {
        self.save();
    }
}
