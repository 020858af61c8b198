//! Corrects the places of an interpreter's frames where they were given to its native ones in turn.
//!
//! A native frame that has only just begun, or is about to end, runs none of the program's. The
//! unwinder cannot tell, and learns of it only at the root, where one native frame is left over.

use perfkit_common::frame::Frame;

/// All frames, leaf first, unless they are right as they are.
pub fn align(leaf: Frame, callers: &[Frame]) -> Option<Vec<Frame>> {
    let frames = || [leaf].into_iter().chain(callers.iter().copied());
    let left_over = frames().filter(|&frame| frame == Frame::NO_RUN).count();
    let mut carried = Frame::NO_RUN;
    // A coroutine library that switches stacks leaves more, and those are the outermost.
    let shift = |frame: Frame| match left_over == 1 && frame.in_runtime() {
        true => std::mem::replace(&mut carried, frame),
        false => frame,
    };
    (left_over > 0).then(|| frames().map(shift).filter(|&frame| frame != Frame::NO_RUN).collect())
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
}
