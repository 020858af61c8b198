//! Tells an idle CPU from one that handles an interrupt, by the addresses of its frames.

use std::ops::Range;

use perfkit_common::frame::Frame;

/// The sections that hold the ways into interrupts and softirqs. They are empty if the kernel hides them.
pub struct InterruptCode([Range<u64>; 2]);

impl InterruptCode {
    pub fn find() -> Self {
        Self::in_symbols(&std::fs::read("/proc/kallsyms").unwrap_or_default())
    }

    fn in_symbols(symbols: &[u8]) -> Self {
        let address = |name: String| {
            // A line is the address, a letter for the kind, and the name.
            let before =
                &symbols[..memchr::memmem::find(symbols, format!(" {name}\n").as_bytes())?];
            let address =
                before.rsplit(|&byte| byte == b'\n').next()?.split(|&byte| byte == b' ').next()?;
            u64::from_str_radix(str::from_utf8(address).ok()?, 16).ok()
        };
        Self(["irqentry", "softirqentry"].map(|section| {
            let [start, end] = ["start", "end"].map(|it| address(format!("__{section}_text_{it}")));
            start.zip(end).map_or(0..0, |(start, end)| start..end)
        }))
    }

    pub fn is_in(&self, frames: &[Frame]) -> bool {
        frames.iter().any(|frame| self.0.iter().any(|section| section.contains(&frame.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_at_work_if_any_frame_is_an_entry() {
        let code = InterruptCode::in_symbols(
            b"f0 T _text\nf1 T __irqentry_text_start\nf3 T __irqentry_text_end\n\
              f7 T __softirqentry_text_start\nf9 T __softirqentry_text_end\n",
        );
        let stacks = [[0xf0, 0xf3], [0xf5, 0xf2], [0xf8, 0xfa]];
        assert_eq!(stacks.map(|stack| code.is_in(&stack.map(Frame))), [false, true, true]);
    }
}
