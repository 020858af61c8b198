//! Counts the samples in a profiler's text, and those whose stack is whole.

use std::io::BufRead;

use anyhow::Result;

#[derive(Debug, Default, PartialEq)]
pub struct Stacks {
    pub samples: u64,
    /// Those that reach the program's entry point.
    pub whole: u64,
    /// The earliest timestamp, in seconds.
    pub first_time: Option<f64>,
}

impl Stacks {
    /// A sample is a header line, and then a line that starts with a tab for each frame.
    pub fn from_perf_script(text: impl BufRead) -> Result<Self> {
        let mut stacks = Self::default();
        let mut whole = false;
        for line in text.lines() {
            let line = line?;
            let time = |word: &str| word.strip_suffix(':')?.parse::<f64>().ok();
            if line.starts_with('\t') {
                if !whole && is_entry(&line) {
                    whole = true;
                    stacks.whole += 1;
                }
            } else if let Some(time) = line.split_whitespace().find_map(time) {
                stacks.samples += 1;
                stacks.first_time = Some(stacks.first_time.map_or(time, |first| first.min(time)));
                whole = false;
            }
        }
        Ok(stacks)
    }

    /// A map entry is a line for each frame, and ends in `]: COUNT`.
    pub fn from_bpftrace(text: impl BufRead) -> Result<Self> {
        let mut stacks = Self::default();
        let mut whole = false;
        for line in text.lines() {
            let line = line?;
            whole |= is_entry(&line);
            if let Some(count) = line.rsplit_once("]: ").and_then(|end| end.1.parse::<u64>().ok()) {
                stacks.samples += count;
                stacks.whole += if std::mem::take(&mut whole) { count } else { 0 };
            }
        }
        Ok(stacks)
    }
}

fn is_entry(frame: &str) -> bool {
    frame.split([' ', '\t', '+']).any(|word| word == "_start")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stack_that_reaches_the_entry_point_is_whole() {
        let script = "a 1 2.5: 9 cpu-clock:\n\t10 f+0x1 (a)\n\t20 _start+0x2 (a)\n\n\
                      a 1 1.5: 9 cpu-clock:\n\t30 __libc_start_main+0x1 (c)\n";
        let expected = Stacks { samples: 2, whole: 1, first_time: Some(1.5) };
        assert_eq!(Stacks::from_perf_script(script.as_bytes()).unwrap(), expected);

        let map = "@[, \n    f+1\n    _start+33\n]: 7\n@[, \n    f+1\n]: 3\n";
        let expected = Stacks { samples: 10, whole: 7, first_time: None };
        assert_eq!(Stacks::from_bpftrace(map.as_bytes()).unwrap(), expected);
    }
}
