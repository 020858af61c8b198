//! Names, inlined functions and lines of Go code, which even a stripped program has.

use crate::binaries::Binary;
use crate::profile::{Frame, FrameId, Profile};

/// Pushes the named frames at the address of `unnamed`, outermost first, if it is in Go code.
pub fn push_frames(
    binary: &Binary,
    unnamed: Frame,
    profile: &mut Profile,
    out: &mut Vec<FrameId>,
) -> Option<()> {
    let table = binary.go()?;
    let address = binary.elf().address_of(unnamed.address)?;
    let function = table.functions(address..address + 1).next()?;
    let places = function.places(address);
    for (depth, place) in places.iter().rev().enumerate() {
        let frame = Frame {
            function: profile.text(&place.function),
            function_offset: (address - function.code.start) as u32,
            file: profile.text(&place.file),
            line: place.line,
            inlined: depth > 0,
            ..unnamed
        };
        out.push(profile.frames.intern(frame));
    }
    (!places.is_empty()).then_some(())
}
