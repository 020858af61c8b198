//! The step from a frame in generated code to its caller.

use super::{Blob, MAX_FRAME, identify_blob, identify_method, name};
use crate::arch::NATIVE;
use crate::frame::Frame;
use crate::reason::{End, Truncation};
use crate::runtimes::{Layouts, Thread};
use crate::unwind::{Kind, Step, UnwindState};

const BROKEN: End = End::truncated(Truncation::BadRuntimeFrame);

#[inline(always)]
pub fn step(walk: &mut UnwindState, layouts: &Layouts, thread: &mut impl Thread) -> Step {
    let at = &layouts.hotspot;
    let Some(address) = at.blob_at(walk.address(), thread) else { return Step::Stop(BROKEN) };
    let mut blob = Blob { address, name: at.name_of(address, thread), method: 0, bytecode: 0 };
    let caller = NATIVE.hotspot_caller(walk, at, &mut blob, thread);
    let Blob { name, method, bytecode, .. } = blob;
    let (code, offset) = if method == 0 {
        (identify_blob(layouts, address, name, thread), walk.address().wrapping_sub(address))
    } else {
        let Some(code) = identify_method(layouts, method, thread) else {
            return Step::Stop(BROKEN);
        };
        let first = thread.field(method, at.method_const).wrapping_add(at.const_size.into());
        (code, bytecode.wrapping_sub(first))
    };
    thread.announce(code);
    let frame = Frame::code(code.id(), offset);
    // Only a stub is called by native code.
    let is_plausible = at.has_code_at(caller.ip) || (method == 0 && name != name::COMPILED);
    if !is_plausible || caller.ip == 0 || caller.sp.wrapping_sub(walk.sp) > MAX_FRAME {
        return Step::Last(frame, BROKEN);
    }
    walk.return_to(caller.ip, caller.sp, caller.saved_at, Kind::Guess);
    Step::Frame(frame)
}
