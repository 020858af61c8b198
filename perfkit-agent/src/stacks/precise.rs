//! Joins the address of a precise event to the stack of its interrupt.
//!
//! The PMU notes the address, and interrupts some instructions later. Only the interrupt's registers
//! can be unwound, and by then the thread may have made a call or returned from one.

use perfkit_common::frame::{Frame, FrameLocation};

/// How many calls the thread may have made in between.
const MAX_CALLS: usize = 3;

/// The stack at the event, leaf first, given all the frames of the interrupt.
pub fn join(
    leaf: Frame,
    mut interrupt: &[Frame],
    mut in_same_function: impl FnMut(Frame, Frame) -> bool,
) -> Vec<Frame> {
    let in_kernel = |frame: &Frame| matches!(frame.location(), FrameLocation::Kernel(_));
    if !in_kernel(&leaf) {
        interrupt = &interrupt[interrupt.iter().take_while(|it| in_kernel(it)).count()..];
    }
    let native = interrupt.iter().enumerate().filter(|(_, frame)| !frame.in_runtime());
    let own = native.take(1 + MAX_CALLS).find(|(_, frame)| in_same_function(leaf, **frame));
    match (own, leaf.location()) {
        // An interpreter's frames come just before the native one that runs them.
        (Some((at, _)), _) => {
            let interpreted = interrupt[..at].iter().rev().take_while(|it| it.in_runtime()).count();
            [&interrupt[at - interpreted..at], &[leaf], &interrupt[at + 1..]].concat()
        }
        // Only the unwinder can tell what is at an address in a runtime's code, or in a new file.
        (None, FrameLocation::Address(_)) if !interrupt.is_empty() => interrupt.to_vec(),
        // The function has returned.
        (None, _) => [&[leaf], interrupt].concat(),
    }
}

#[cfg(test)]
mod tests {
    use perfkit_common::frame::{CodeId, FileId};

    use super::*;

    /// Each function is 256 bytes long.
    fn joined(leaf: Frame, interrupt: &[Frame]) -> Vec<Frame> {
        join(leaf, interrupt, |a, b| a.0 >> 8 == b.0 >> 8)
    }

    #[test]
    fn the_event_s_function_has_its_own_callers_wherever_the_interrupt_came() {
        let [main, work, later, callee] =
            [0x110, 0x210, 0x220, 0x300].map(|offset| Frame::file(FileId(2), offset));
        let kernel = Frame(0xffff_ffff_8100_0000);
        for interrupt in
            [&[later, main][..], &[callee, later, main], &[kernel, later, main], &[main]]
        {
            assert_eq!(joined(work, interrupt), [work, main], "{interrupt:x?}");
        }
        assert_eq!(joined(kernel, &[work, main]), [kernel, work, main]);
        let script = Frame::code(CodeId::of(1 << 40), 0);
        assert_eq!(joined(work, &[script, later, main]), [script, work, main]);
        assert_eq!(joined(Frame::address(0x7000), &[script, main]), [script, main]);
    }
}
