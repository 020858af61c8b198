//! Corrects the places of an interpreter's frames where they were given to its native ones in turn.
//!
//! A native frame that has only just begun, or is about to end, runs none of the program's. And a run
//! may have begun for which there is no native frame yet. The unwinder cannot tell, and learns of
//! it only at the root, where one of either is left over.

use perfkit_common::frame::Frame;

/// All frames, leaf first, unless they are right as they are.
pub fn align(leaf: Frame, callers: &[Frame]) -> Option<Vec<Frame>> {
    let frames = || [leaf].into_iter().chain(callers.iter().copied());
    let is_marker = |frame: &Frame| matches!(*frame, Frame::NO_RUN | Frame::EARLY_RUN);
    let markers = Vec::from_iter(frames().filter(is_marker));
    let frames = (!markers.is_empty()).then(|| Vec::from_iter(frames()))?;
    let parts = || frames.chunk_by(|a, b| a.in_runtime() && b.in_runtime());
    let mut runs = Vec::from_iter(parts().filter(|part| part[0].in_runtime()));
    match markers[..] {
        [Frame::NO_RUN] => runs.rotate_right(1),
        [Frame::EARLY_RUN] => _ = runs.remove(0),
        // A coroutine library that switches stacks leaves more, and those are the outermost.
        _ => {}
    }
    let mut runs = runs.into_iter();
    let parts =
        parts().map(|it| if it[0].in_runtime() { runs.next().unwrap_or_default() } else { it });
    Some(parts.flatten().copied().filter(|frame| !is_marker(frame)).collect())
}

#[cfg(test)]
mod tests {
    use perfkit_common::frame::{CodeId, Frame};

    use super::align;

    #[test]
    fn one_native_frame_too_many_is_the_innermost_and_several_are_the_outermost() {
        let [inner, outer] = [1, 2].map(|offset| Frame::code(CodeId::of(!0), offset));
        let ([a, b, c, d], none) = ([1, 2, 3, 4].map(Frame::address), Frame::NO_RUN);
        assert_eq!(align(inner, &[a, outer, b]), None);
        assert_eq!(align(inner, &[a, outer, b, none, c]).unwrap(), [a, inner, b, outer, c]);
        assert_eq!(align(inner, &[a, none, b, none, c, d]).unwrap(), [inner, a, b, c, d]);
    }

    #[test]
    fn a_run_that_has_no_native_frame_yet_is_left_out() {
        let [new, x, y, z] = [1, 2, 3, 4].map(|offset| Frame::code(CodeId::of(!0), offset));
        let ([a, b, c], early) = ([1, 2, 3].map(Frame::address), Frame::EARLY_RUN);
        assert_eq!(align(a, &[new, b, x, y, c, z, early]).unwrap(), [a, x, y, b, z, c]);
        assert_eq!(align(a, &[b, new, early]).unwrap(), [a, b]);
    }
}
