//! The step from a frame in generated code to its caller.

use bytemuck::{Pod, Zeroable};

use super::{Blob, Caller, FrozenFrames, Layout, MAX_FRAME, identify_blob, identify_method, name};
use crate::arch::NATIVE;
use crate::frame::Frame;
use crate::reason::{End, Truncation};
use crate::runtimes::{Layouts, Memory, Runtime, Thread};
use crate::unwind::{Kind, Step, UnwindState};

const BROKEN: End = End::truncated(Truncation::BadRuntimeFrame);

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cursor {
    blob: Blob,
    caller: Caller,
    frame: Frame,
    frozen: FrozenFrames,
}

impl Runtime for Layout {
    type Cursor = Cursor;

    const STEPS: bool = true;

    #[inline(always)]
    fn is_present(&self) -> bool {
        self.len != 0
    }

    #[inline(always)]
    fn relocate(&mut self, shift: u64) {
        self.shift_by(shift);
    }

    #[inline(always)]
    fn complete(&mut self, memory: &mut impl Memory) -> bool {
        self.locate_code(memory)
    }

    #[inline(always)]
    fn epoch(&self, memory: &mut impl Memory) -> u64 {
        self.collections(memory)
    }

    #[inline(always)]
    fn step(
        walk: &mut UnwindState,
        layouts: &Layouts,
        cursor: &mut Cursor,
        thread: &mut impl Thread,
    ) -> Step {
        if layouts.hotspot.has_code_at(walk.address()) {
            step(walk, layouts, cursor, thread)
        } else {
            walk.step(NATIVE, thread)
        }
    }
}

#[inline(always)]
fn step(
    walk: &mut UnwindState,
    layouts: &Layouts,
    cursor: &mut Cursor,
    thread: &mut impl Thread,
) -> Step {
    let at = &layouts.hotspot;
    let Some(address) = at.blob_at(walk.address(), thread) else { return Step::Stop(BROKEN) };
    let text = thread.field(address, at.blob_name);
    cursor.blob = Blob { address, text, name: thread.peek(text), method: 0, bytecode: 0 };
    if cursor.find_caller(walk, at, thread) {
        let Caller { ip, sp, saved_at } = cursor.caller;
        if !at.has_code_at(ip) {
            return Step::Stop(BROKEN);
        }
        walk.return_to(ip, sp, saved_at, Kind::Guess);
        return Step::Skip;
    }
    if !cursor.identify(walk.address(), layouts, thread) {
        return Step::Stop(BROKEN);
    }
    let Cursor { blob, caller, frame, .. } = *cursor;
    // Only a stub is called by native code.
    let is_plausible =
        at.has_code_at(caller.ip) || (blob.method == 0 && blob.name != name::COMPILED);
    if !is_plausible || caller.ip == 0 || caller.sp.wrapping_sub(walk.sp) > MAX_FRAME {
        return Step::Last(frame, BROKEN);
    }
    walk.return_to(caller.ip, caller.sp, caller.saved_at, Kind::Guess);
    Step::Frame(frame)
}

impl Cursor {
    /// Returns whether the frame is only the way to frozen ones.
    #[inline(never)]
    fn find_caller(
        &mut self,
        walk: &mut UnwindState,
        at: &Layout,
        thread: &mut impl Thread,
    ) -> bool {
        let thaws = walk.runtime == 0 && FrozenFrames::start_at(walk, &self.blob, thread);
        self.caller = match walk.runtime {
            _ if thaws => self.frozen.first(walk, at, thread),
            0 => NATIVE.hotspot_caller(walk, at, &mut self.blob, thread),
            _ => self.frozen.next(walk, at, &mut self.blob, thread),
        };
        thaws
    }

    /// Sets `frame`, unless there is no such method.
    #[inline(never)]
    fn identify(&mut self, ip: u64, layouts: &Layouts, thread: &mut impl Thread) -> bool {
        let (at, Blob { address, name, method, bytecode, .. }) = (&layouts.hotspot, self.blob);
        let (code, offset) = if method == 0 {
            (identify_blob(layouts, address, name, thread), ip.wrapping_sub(address))
        } else {
            let Some(code) = identify_method(layouts, method, thread) else { return false };
            let first = thread.field(method, at.method_const).wrapping_add(at.const_size.into());
            (code, bytecode.wrapping_sub(first))
        };
        self.frame = Frame::code(code.id(), offset);
        thread.announce(code);
        true
    }
}
