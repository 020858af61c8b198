//! Code that the kernel announced while the profile ran: BPF programs and trampolines.
//!
//! An entry outlives its code, since samples are named some time after they are taken.

use std::collections::BTreeMap;

use super::home::{Function, Home};

const MAX_ENTRIES: usize = 16_384;

struct Entry {
    home: Home,
    name: Box<str>,
    arrival: usize,
}

#[derive(Default)]
pub struct Generated {
    /// By start. No two overlap.
    entries: BTreeMap<u64, Entry>,
    arrivals: usize,
}

impl Generated {
    pub fn add(&mut self, start: u64, len: u32, name: &str) {
        let Some(end) = start.checked_add(len.into()).filter(|_| len > 0) else { return };
        while let Some((&other, entry)) = self.entries.range(..end).next_back()
            && entry.home.text.end > start
        {
            self.entries.remove(&other);
        }
        if self.entries.len() >= MAX_ENTRIES {
            let recent = self.arrivals - MAX_ENTRIES / 2;
            self.entries.retain(|_, entry| entry.arrival > recent);
        }
        // These are the owners that /proc/kallsyms gives.
        let path = match name.split('_').next() {
            Some("ftrace") => "[__builtin__ftrace]",
            Some("kprobe") => "[__builtin__kprobes]",
            _ => "[bpf]",
        };
        self.arrivals += 1;
        let home = Home { path: path.into(), text: start..end, ..Home::default() };
        self.entries.insert(start, Entry { home, name: name.into(), arrival: self.arrivals });
    }

    pub(super) fn find(&self, address: u64) -> Option<(&Home, Function<'_>)> {
        let (start, Entry { home, name, .. }) = self.entries.range(..=address).next_back()?;
        let function = Function { name, offset: (address - start) as u32 };
        home.text.contains(&address).then_some((home, function))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_code_replaces_all_that_it_overlaps() {
        let mut code = Generated::default();
        for (start, len, name) in [(0, 10, "a"), (10, 10, "b"), (20, 10, "c"), (15, 10, "d")] {
            code.add(start, len, name);
        }
        let names = [9, 10, 15, 24, 25].map(|at| code.find(at).map(|(_, function)| function.name));
        assert_eq!(names, [Some("a"), None, Some("d"), Some("d"), None]);
    }

    #[test]
    fn the_oldest_code_is_forgotten() {
        let mut code = Generated::default();
        for start in (0..3 * MAX_ENTRIES as u64).rev() {
            code.add(start, 1, "program");
        }
        assert!(code.entries.len() <= MAX_ENTRIES);
        assert!(code.find(0).is_some() && code.find(2 * MAX_ENTRIES as u64).is_none());
    }
}
