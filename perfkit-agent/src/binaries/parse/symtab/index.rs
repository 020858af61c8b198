//! Symbols sorted by address, with the extent of each settled.

use std::cmp::Reverse;
use std::ops::Range;

/// Linkers fold identical functions, so one address can have thousands of names.
const MAX_ALIASES: usize = 32;
/// Real symbols nest two or three deep.
const MAX_NESTING: usize = 64;
const NONE: u32 = u32::MAX;

/// In the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Global,
    Local,
    Weak,
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub start: u64,
    /// For a label, at first the most that it may cover.
    pub size: u32,
    /// Where its name is in the strings of its table.
    pub name: u32,
    /// From `.dynsym` rather than `.symtab`.
    pub dynamic: bool,
    /// The file gives it no size, as is usual in assembly.
    pub label: bool,
    pub binding: Binding,
}

impl Symbol {
    fn holds(&self, address: u64) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| offset < self.size.into())
    }

    fn is_alias_of(&self, other: &Self) -> bool {
        (self.start, self.size) == (other.start, other.size)
    }
}

pub struct Index {
    /// By start, the outer before the inner.
    symbols: Vec<Symbol>,
    /// For each symbol, the innermost other that holds its start.
    outer: Vec<u32>,
}

impl Index {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        symbols.sort_by_key(|s| (s.start, s.label, Reverse(s.size), s.binding));
        drop_lesser_aliases(&mut symbols);
        symbols.shrink_to_fit();
        let mut outer: Vec<u32> = Vec::with_capacity(symbols.len());
        for at in 0..symbols.len() {
            let symbol = symbols[at];
            if at > 0 && symbol.label && symbols[at - 1].start == symbol.start {
                symbols[at].size = symbols[at - 1].size;
            }
            if at > 0 && symbols[at].is_alias_of(&symbols[at - 1]) {
                outer.push(outer[at - 1]);
                continue;
            }
            let around = innermost(&symbols[..at], &outer, symbol.start);
            outer.push(around.map_or(NONE, |around| around as u32));
            if symbol.label {
                let next = symbols[at..].iter().map(|s| s.start).find(|&s| s > symbol.start);
                let end =
                    around.map(|at| symbols[at].start.saturating_add(symbols[at].size.into()));
                let room = next.into_iter().chain(end).map(|end| end - symbol.start);
                symbols[at].size = room.fold(symbol.size.into(), u64::min) as u32;
            }
        }
        Self { symbols, outer }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.symbols) + size_of_val(&*self.outer)
    }

    /// Addresses around `address` for which [`Self::find`] gives the same.
    pub fn alike(&self, address: u64) -> Range<u64> {
        let count = self.symbols.partition_point(|s| s.start <= address);
        let next = self.symbols.get(count).map_or(u64::MAX, |next| next.start);
        let (before, found) = (&self.symbols[..count], self.find(address).last());
        let end = |symbol: &Symbol| symbol.start.saturating_add(symbol.size.into());
        let start = match before.len().checked_sub(1) {
            None => 0,
            Some(last) if before[last].holds(address) => before[last].start,
            Some(last) if self.outer[last] == NONE => end(&before[last]),
            Some(_) => address,
        };
        start..found.map_or(next, |symbol| end(symbol).min(next))
    }

    /// The innermost symbol that holds `address`, with its aliases of the same binding.
    pub fn find(&self, address: u64) -> &[Symbol] {
        let before = &self.symbols[..self.symbols.partition_point(|s| s.start <= address)];
        let Some(last) = innermost(before, &self.outer, address) else { return &[] };
        let aliases = before[..=last].iter().rev().take_while(|s| s.is_alias_of(&before[last]));
        &before[last + 1 - aliases.count()..=last]
    }
}

/// Keeps, of the symbols for the same code, those that have a size and the best binding.
fn drop_lesser_aliases(sorted: &mut Vec<Symbol>) {
    let mut best: Option<Symbol> = None;
    let mut kept = 0;
    sorted.retain(|symbol| {
        match best.filter(|b| b.is_alias_of(symbol) || b.start == symbol.start && symbol.label) {
            Some(best) if (best.label, best.binding) != (symbol.label, symbol.binding) => {
                return false;
            }
            Some(_) => kept += 1,
            None => (best, kept) = (Some(*symbol), 1),
        }
        kept <= MAX_ALIASES
    });
}

/// `before` are the symbols that start at or before `address`.
fn innermost(before: &[Symbol], outer: &[u32], address: u64) -> Option<usize> {
    let outwards = |&at: &usize| (outer[at] != NONE).then(|| outer[at] as usize);
    let chain = std::iter::successors(before.len().checked_sub(1), outwards);
    chain.take(MAX_NESTING).find(|&at| before[at].holds(address))
}
