//! A process's address space, to turn a frame's module and offset back into an address.

use super::record::Range;
use crate::profile::{Map, ModuleId};

/// Made-up mappings lie above the 56 bits of any real process, so they never meet a real one.
const SPARE: u64 = 1 << 56;
/// The room of each. No file has an offset as large.
pub const SLOT: u64 = 1 << 36;
/// A process with more starts afresh, which bounds the work for each new mapping.
const MAX_MAPPINGS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Mapping {
    pub range: Range,
    /// The time from which perf knows of it.
    announced: Option<u64>,
}

impl Mapping {
    /// Whether perf has to be told of it for a sample at `time`. Assumes that it will be.
    pub fn announce(&mut self, time: u64) -> bool {
        let news = self.announced.is_none_or(|since| time < since);
        if news {
            self.announced = Some(time);
        }
        news
    }

    fn holds(&self, offset: u64) -> bool {
        let Range { start, end, offset: first } = self.range;
        offset.checked_sub(first).is_some_and(|distance| distance < end - start)
    }
}

#[derive(Clone, Default)]
pub struct Space {
    mappings: Map<ModuleId, Vec<Mapping>>,
}

impl Space {
    /// Adds a mapping in place of whatever it covers.
    pub fn map(&mut self, module: ModuleId, new: Range) {
        let mut count = 0;
        self.mappings.retain(|_, mappings| {
            let overlaps =
                |old: &mut Mapping| old.range.start < new.end && new.start < old.range.end;
            for old in mappings.extract_if(.., overlaps).collect::<Vec<_>>() {
                let Range { start, end, offset } = old.range;
                let before = Range { end: new.start, ..old.range };
                let offset = offset.wrapping_add(new.end - start);
                let rest = [before, Range { start: new.end, end, offset }].into_iter();
                let rest = rest.filter(|range| range.start < range.end);
                mappings.extend(rest.map(|range| Mapping { range, ..old }));
            }
            count += mappings.len();
            !mappings.is_empty()
        });
        if count >= MAX_MAPPINGS {
            self.mappings.clear();
        }
        self.mappings.entry(module).or_default().push(Mapping { range: new, announced: None });
    }

    /// The latest mapping of an offset in a module.
    pub fn find(&mut self, module: ModuleId, offset: u64) -> Option<&mut Mapping> {
        self.mappings.get_mut(&module)?.iter_mut().rfind(|mapping| mapping.holds(offset))
    }

    /// Maps a whole module at an address of its own, the same in every process.
    pub fn make_up(&mut self, module: ModuleId) {
        let start = SPARE + u64::from(module.0) % (SPARE / SLOT) * SLOT;
        self.map(module, Range { start, end: start + SLOT, offset: 0 });
    }

    /// Notes that perf no longer knows any of the mappings.
    pub fn forget_announcements(&mut self) {
        self.mappings.values_mut().flatten().for_each(|mapping| mapping.announced = None);
    }
}
