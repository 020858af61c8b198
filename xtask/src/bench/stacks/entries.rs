//! Judges perf's stacks, which do not say whether they are whole.
//!
//! A stripped program has no name for its entry, so a stack also counts if it reaches one of the
//! outermost callers in perfkit's whole stacks of the same program.

use std::collections::HashSet;

/// Where a thread starts, or where it no longer has a user stack.
const NAMES: [&str; 7] =
    ["_start", "_dl_start_user", "clone", "clone3", "__clone", "__clone3", "do_exit"];

/// In a child of `vfork`, perf often stops two frames short, in the C library's start-up code. That
/// hides nothing from a user, so it is not held against it.
const START_UP_FRAMES: usize = 3;

struct Frame<'a> {
    address: u64,
    name: &'a str,
    module: &'a str,
}

/// The frames of each sample in `perf script` text, leaf first.
fn samples(text: &str) -> impl Iterator<Item = Vec<Frame<'_>>> {
    let blocks = text.split("\n\n").filter(|block| !block.trim().is_empty());
    blocks.map(|block| block.lines().filter_map(frame).collect())
}

fn frame(line: &str) -> Option<Frame<'_>> {
    let (address, rest) = line.strip_prefix('\t')?.trim().split_once(' ')?;
    let (name, module) = rest.rsplit_once(" (")?;
    let address = u64::from_str_radix(address, 16).ok()?;
    Some(Frame { address, name: name.split('+').next()?, module })
}

/// The percentage of perf's stacks that are whole, given the text of both profilers.
pub fn whole_percent(perf: &str, perfkit: &str) -> Option<f64> {
    let whole = samples(perfkit).filter(|frames| frames.iter().all(|f| f.name != "[truncated]"));
    let outermost = whole.flat_map(|frames| frames.into_iter().skip(1).rev().take(START_UP_FRAMES));
    let in_user_code = outermost.filter(|frame| !frame.module.contains("[kernel"));
    let entries: HashSet<_> = in_user_code.map(|frame| (frame.module, frame.address)).collect();
    // A caller is printed at its return address, or one byte before.
    let is_entry = |frame: &Frame| {
        let addresses = [frame.address, frame.address.wrapping_sub(1)];
        NAMES.contains(&frame.name)
            || addresses.iter().any(|&address| entries.contains(&(frame.module, address)))
    };
    let verdicts: Vec<_> = samples(perf).map(|frames| frames.iter().any(is_entry)).collect();
    let whole = verdicts.iter().filter(|&&whole| whole).count();
    (!verdicts.is_empty()).then(|| 100.0 * whole as f64 / verdicts.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_whole_by_the_name_or_the_address_of_its_entry() {
        let perfkit = "a 1\n\t10 f (a)\n\t20 [unknown] (a)\n\n\
                       a 1\n\t10 f (a)\n\t0 [truncated] ([unknown])\n\n";
        let perf = "a 1\n\t21 [unknown] (a)\n\na 1\n\t30 _start+0x1 (b)\n\n\
                    a 1\n\t10 f (a)\n\t0 [unknown] ([unknown])\n\na 1\n\t20 g (b)\n\n";
        assert_eq!(whole_percent(perf, perfkit), Some(50.0));
    }
}
