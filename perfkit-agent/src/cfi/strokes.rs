//! Rules that are painted over each other, and the rows that show in the end.

use std::collections::BinaryHeap;
use std::ops::Range;

use perfkit_common::unwind::Rule;
use perfkit_common::unwind::table::CHUNK_BYTES;

use super::Row;

#[derive(Default)]
pub struct Strokes(Vec<Stroke>);

/// Of two that overlap, the greater shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stroke {
    number: u32,
    start: u32,
    end: u32,
    rule: u64,
}

impl Strokes {
    /// `range` is of offsets in the chunk.
    pub fn add(&mut self, range: Range<u64>, Rule(rule): Rule) {
        let (start, end) = (range.start as u32, range.end as u32);
        self.0.push(Stroke { number: self.0.len() as u32, start, end, rule });
    }

    /// The parts of `range` that have no stroke, in order.
    pub fn gaps(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        self.0.sort_by_key(|stroke| stroke.start);
        let strokes = self.0.iter().map(|stroke| (stroke.start.into(), stroke.end.into()));
        let (mut gaps, mut at) = (Vec::new(), range.start);
        for (start, end) in strokes.chain([(range.end, range.end)]) {
            if at < start.min(range.end) {
                gaps.push(at..start.min(range.end));
            }
            at = at.max(end);
        }
        gaps
    }

    /// What is not painted has [`Rule::GUESS`]. No two neighbours have the same rule.
    pub fn rows(mut self, adapt: impl Fn(Rule) -> Rule) -> Vec<Row> {
        self.0.sort_by_key(|stroke| stroke.start);
        let (mut ahead, mut begun) = (self.0.into_iter().peekable(), BinaryHeap::new());
        let (mut rows, mut at) = (Vec::<Row>::new(), 0);
        while u64::from(at) < CHUNK_BYTES {
            while begun.peek().is_some_and(|top: &Stroke| top.end <= at) {
                begun.pop();
            }
            while let Some(stroke) = ahead.next_if(|stroke| stroke.start <= at) {
                begun.push(stroke);
            }
            let top = begun.peek().map(|top| (top.end, Rule(top.rule)));
            let (end, rule) = top.unwrap_or((u32::MAX, Rule::GUESS));
            if rows.last().is_none_or(|last| last.1 != adapt(rule)) {
                rows.push((at as u16, adapt(rule)));
            }
            at = ahead.peek().map_or(end, |next| next.start.min(end));
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use perfkit_common::frame::mix;

    use super::*;

    #[test]
    fn each_byte_has_the_rule_that_was_painted_on_it_last() {
        for seed in 0..20 {
            let (mut strokes, mut bytes) = (Strokes::default(), vec![Rule::GUESS; 1 << 16]);
            for number in 1..seed * 50 {
                let random = mix(mix(seed << 32, number), 0);
                let start = random % CHUNK_BYTES;
                let end = (start + 1 + (random >> 16) % (4 << (number % 10))).min(CHUNK_BYTES);
                let rule = Rule(1 + (random >> 61));
                strokes.add(start..end, rule);
                bytes[start as usize..end as usize].fill(rule);
            }
            let gaps = strokes.gaps(99..9999).into_iter().flatten();
            assert!(gaps.eq((99..9999).filter(|&at| bytes[at as usize] == Rule::GUESS)));
            let mut expected = Vec::from_iter((0..=u16::MAX).zip(bytes));
            expected.dedup_by_key(|row| row.1);
            assert_eq!(strokes.rows(|rule| rule), expected);
        }
    }
}
