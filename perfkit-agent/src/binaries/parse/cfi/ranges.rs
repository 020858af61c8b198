//! Rules for ranges, of which the later replaces the earlier, and the rows that result.

use std::collections::BinaryHeap;
use std::ops::Range;

use perfkit_common::unwind::Rule;
use perfkit_common::unwind::table::CHUNK_BYTES;

use crate::binaries::Row;

#[derive(Default)]
pub struct RuleRanges(Vec<RuleRange>);

/// Of two that overlap, the greater shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RuleRange {
    number: u32,
    start: u32,
    end: u32,
    rule: u64,
}

impl RuleRanges {
    /// `range` is of offsets in the chunk.
    pub fn add(&mut self, range: Range<u64>, Rule(rule): Rule) {
        let (start, end) = (range.start as u32, range.end as u32);
        self.0.push(RuleRange { number: self.0.len() as u32, start, end, rule });
    }

    /// The parts of `range` that have no rule, in order.
    pub fn gaps(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        self.0.sort_by_key(|rule_range| rule_range.start);
        let ranges =
            self.0.iter().map(|rule_range| (rule_range.start.into(), rule_range.end.into()));
        let (mut gaps, mut at) = (Vec::new(), range.start);
        for (start, end) in ranges.chain([(range.end, range.end)]) {
            if at < start.min(range.end) {
                gaps.push(at..start.min(range.end));
            }
            at = at.max(end);
        }
        gaps
    }

    /// What has no rule gets [`Rule::GUESS`]. No two neighbours have the same rule.
    pub fn rows(mut self, adapt: impl Fn(Rule) -> Rule) -> Vec<Row> {
        self.0.sort_by_key(|rule_range| rule_range.start);
        let (mut ahead, mut begun) = (self.0.into_iter().peekable(), BinaryHeap::new());
        let (mut rows, mut at) = (Vec::<Row>::new(), 0);
        while u64::from(at) < CHUNK_BYTES {
            while begun.peek().is_some_and(|top: &RuleRange| top.end <= at) {
                begun.pop();
            }
            while let Some(rule_range) = ahead.next_if(|rule_range| rule_range.start <= at) {
                begun.push(rule_range);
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
            let (mut ranges, mut bytes) = (RuleRanges::default(), vec![Rule::GUESS; 1 << 16]);
            for number in 1..seed * 50 {
                let random = mix(mix(seed << 32, number), 0);
                let start = random % CHUNK_BYTES;
                let end = (start + 1 + (random >> 16) % (4 << (number % 10))).min(CHUNK_BYTES);
                let rule = Rule(1 + (random >> 61));
                ranges.add(start..end, rule);
                bytes[start as usize..end as usize].fill(rule);
            }
            let gaps = ranges.gaps(99..9999).into_iter().flatten();
            assert!(gaps.eq((99..9999).filter(|&at| bytes[at as usize] == Rule::GUESS)));
            let mut expected = Vec::from_iter((0..=u16::MAX).zip(bytes));
            expected.dedup_by_key(|row| row.1);
            assert_eq!(ranges.rows(|rule| rule), expected);
        }
    }
}
