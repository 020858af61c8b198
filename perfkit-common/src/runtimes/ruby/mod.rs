//! Lists the frames of a Ruby thread or fiber, and steps through the code of YJIT.
//!
//! Each call of `vm_exec` runs the frames up to one that is marked to finish it. A compiled method
//! keeps its frame there too, so all compiled code above one such call is a single native frame.

mod layout;

use bytemuck::{Pod, Zeroable};
pub use layout::{Layout, Offsets};

use super::thread_local::ThreadLocal;
use super::{CodeRef, InterpreterFrames, Layouts, Memory, Runtime, Sampled, Thread, kind, scan};
use crate::arch::NATIVE;
use crate::frame::{Frame, mix};
use crate::reason::{End, Truncation};
use crate::unwind::{Kind, Step, UnwindState};

const NOT_CODE: End = End::truncated(Truncation::BadReturnAddress);
const MAX_STACK_WORDS: u64 = 1 << 26;
const MAX_FRAMES: u32 = 1024;
/// Of blocks in blocks.
const MAX_NESTING: u32 = 32;
/// YJIT pushes three registers, and a few more around a call.
const MAX_COMPILED_FRAME: u32 = 512;

/// In the flags of a frame's environment (`vm_core.h`).
const MAGIC: u64 = 0x7fff_0001;
const C_FUNCTION: u64 = 0x5555_0001;
const RESCUE: u64 = 0x7888_0001;
const FINISHES: u64 = 0x20;
const IS_C_FRAME: u64 = 0x80;
const IS_OUTERMOST_SCOPE: u64 = 0x2;
/// In the flags of an internal object (`internal/imemo.h`).
pub const INTERNAL_TYPE: u64 = 0xf01f;
pub const ISEQ: u64 = 0x701a;
const METHOD_ENTRY: u64 = 0x601a;
const SPECIAL_VARIABLES: u64 = 0x201a;
/// In `rb_method_entry_t`.
pub const ENTRY_DEFINITION: u32 = 16;
pub const ENTRY_OWNER: u32 = 32;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cursor {
    context: ThreadLocal,
    frame: u64,
    environment: u64,
    method: u64,
    /// Not 0 if the last frame was a `rescue` or an `ensure` of this one, and stands for it.
    is_covered: u64,
    slot: u64,
}

/// An instruction sequence in a method. A C function has no sequence, and a file's own code no method.
#[inline(always)]
pub fn identify(layouts: &Layouts, iseq: u64, method: u64, memory: &mut impl Memory) -> CodeRef {
    let at = &layouts.ruby.offsets;
    let (body, definition) =
        (memory.field(iseq, at.iseq_body), memory.field(method, ENTRY_DEFINITION));
    let mut stamp = mix(memory.field(definition, at.definition_name), body);
    stamp = mix(stamp, memory.field(method, ENTRY_OWNER));
    stamp = mix(mix(stamp, memory.field(body, at.body_label)), memory.field(body, at.body_path));
    stamp = mix(stamp, memory.field(body, at.body_extent));
    stamp = mix(stamp, memory.field(body, at.body_extent.wrapping_add(8)));
    CodeRef { owner: method, ..CodeRef::new(layouts.salt, kind::RUBY, iseq, stamp) }
}

impl Runtime for Layout {
    type Cursor = Cursor;

    const LISTS: bool = true;
    const STEPS: bool = true;

    #[inline(always)]
    fn is_present(&self) -> bool {
        self.evaluator.is_known()
    }

    #[inline(always)]
    fn relocate(&mut self, shift: u64) {
        self.evaluator.relocate(shift);
        self.text.relocate(shift);
    }

    #[inline(always)]
    fn list(
        layouts: &Layouts,
        cursor: &mut Cursor,
        sampled: Sampled,
        _: &UnwindState,
        interpreted: &mut InterpreterFrames,
        thread: &mut impl Thread,
    ) -> bool {
        cursor.list(layouts, sampled, interpreted, thread)
    }

    #[inline(always)]
    fn step(
        walk: &mut UnwindState,
        layouts: &Layouts,
        cursor: &mut Cursor,
        thread: &mut impl Thread,
    ) -> Step {
        match thread.code(walk.address()) {
            Ok((frame, _)) if frame.is_address() => {}
            // While YJIT writes to its code, that is not executable.
            Err(NOT_CODE) if walk.came_by(Kind::Offset) => {}
            found => return walk.step_by(NATIVE, found, thread),
        }
        let text = layouts.ruby.text;
        let slot = scan::return_slot(walk, text, MAX_COMPILED_FRAME, &mut cursor.slot, thread);
        let frame_pointer = walk.frame_pointer.on_stack(thread);
        if slot != 0 {
            // With `--yjit-perf`, and in ZJIT, the first that it pushes is the frame pointer.
            let is_pushed = (walk.sp..slot).contains(&frame_pointer);
            scan::leave(walk, slot, if is_pushed { slot.wrapping_sub(8) } else { 0 }, thread);
            return Step::Skip;
        }
        // Where a call pushes nothing, YJIT always keeps a frame record.
        let ip = thread.slot(frame_pointer.wrapping_add(8)) & thread.address_mask();
        if !NATIVE.pushes_return_address() && text.contains(ip) {
            walk.return_to(ip, frame_pointer.wrapping_add(16), frame_pointer, Kind::FramePointer);
            return Step::Skip;
        }
        walk.step(NATIVE, thread)
    }
}

/// The outermost frame of an execution context, which stands for no code, if its current one is sound. Else 0.
#[inline(always)]
fn last_frame(at: &Offsets, context: u64, memory: &mut impl Memory) -> u64 {
    // A thread points to its context as that does to it, and has an address in this field.
    let words = memory.field(context, at.context_stack_words);
    let bytes = if words <= MAX_STACK_WORDS { words * 8 } else { 0 };
    let end = memory.field(context, at.context_stack).wrapping_add(bytes);
    let used = end.wrapping_sub(memory.field(context, at.context_frame));
    let is_sound =
        used.wrapping_sub(1) < bytes && used.checked_rem(at.frame_bytes.into()) == Some(0);
    if is_sound { end.wrapping_sub(at.frame_bytes.into()) } else { 0 }
}

impl Cursor {
    #[inline(always)]
    fn list<T: Thread>(
        &mut self,
        layouts: &Layouts,
        sampled: Sampled,
        interpreted: &mut InterpreterFrames,
        thread: &mut T,
    ) -> bool {
        let at = &layouts.ruby.offsets;
        let context = self.find_context(layouts, sampled.thread_pointer, thread);
        let last = last_frame(at, context, thread);
        (self.frame, self.is_covered) = (thread.field(context, at.context_frame), 0);
        T::repeat(MAX_FRAMES, |_| self.frame < last && self.step(layouts, interpreted, thread));
        if interpreted.is_full() {
            interpreted.assign(&layouts.ruby.evaluator);
        }
        // What is left are C functions that C has called, before any Ruby code.
        interpreted.join();
        interpreted.close(self.frame == last || context == 0);
        context != 0 || sampled.main_sp == 0 && self.context.is_found(layouts.salt)
    }

    #[inline(never)]
    fn find_context(
        &mut self,
        layouts: &Layouts,
        thread_pointer: u64,
        thread: &mut impl Thread,
    ) -> u64 {
        let at = &layouts.ruby.offsets;

        self.context.read(layouts.salt, thread_pointer, thread, |it, memory| {
            let owner = memory.field(it, at.context_thread);
            memory.field(owner, at.thread_context) == it && last_frame(at, it, memory) != 0
        })
    }

    /// Lists a frame and moves to its caller. Returns false if there is no use in going on.
    #[inline(always)]
    fn step<T: Thread>(
        &mut self,
        layouts: &Layouts,
        interpreted: &mut InterpreterFrames,
        thread: &mut T,
    ) -> bool {
        let (at, frame) = (&layouts.ruby.offsets, self.frame);
        self.environment = thread.field(frame, at.frame_environment);
        let flags = thread.peek(self.environment);
        if flags & 1 == 0 {
            return false;
        }
        let is_ruby = flags & IS_C_FRAME == 0;
        let is_covered = core::mem::replace(&mut self.is_covered, (flags & MAGIC == RESCUE).into());
        if is_covered == 0 && (is_ruby || flags & MAGIC == C_FUNCTION) {
            self.find_method(thread);
            self.add(layouts, is_ruby, interpreted, thread);
        }
        if flags & FINISHES != 0 && is_ruby {
            interpreted.assign(&layouts.ruby.evaluator);
        }
        self.frame = frame.wrapping_add(at.frame_bytes.into());
        !interpreted.is_full()
    }

    /// A function of its own, so that its stack is not in use while the method is looked for.
    #[inline(never)]
    fn add(
        &mut self,
        layouts: &Layouts,
        is_ruby: bool,
        interpreted: &mut InterpreterFrames,
        thread: &mut impl Thread,
    ) {
        let (at, frame) = (&layouts.ruby.offsets, self.frame);
        let iseq = if is_ruby { thread.field(frame, at.frame_iseq) } else { 0 };
        let code = identify(layouts, iseq, self.method, thread);
        let body = thread.field(iseq, at.iseq_body);
        let done =
            thread.field(frame, at.frame_pc).wrapping_sub(thread.field(body, at.body_instructions))
                / 8;
        // Compiled code sets its place only before a call.
        let is_set = done <= thread.field(body, at.body_words) & 0xffff_ffff;
        interpreted.add(Frame::code(code.id(), if is_set { done } else { 0 }));
        thread.announce(code);
    }

    /// A block's method is that of the innermost scope around it that has one.
    #[inline(always)]
    fn find_method<T: Thread>(&mut self, memory: &mut T) {
        T::repeat(MAX_NESTING, |_| {
            let mut object = memory.peek(self.environment.wrapping_sub(16));
            if memory.peek(object) & INTERNAL_TYPE == SPECIAL_VARIABLES {
                object = memory.field(object, 8);
            }
            self.method =
                if memory.peek(object) & INTERNAL_TYPE == METHOD_ENTRY { object } else { 0 };
            let is_last = memory.peek(self.environment) & IS_OUTERMOST_SCOPE != 0;
            self.environment = memory.peek(self.environment.wrapping_sub(8)) & !3;
            self.method == 0 && !is_last && self.environment != 0
        });
    }
}
