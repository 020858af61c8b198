//! Lists the frames of a PHP thread, and steps through the code of opcache's and PCRE's compilers.
//!
//! A request's functions are freed when it ends. So a function is identified by its names alone, which
//! are copied at the sample, and a frame's offset is its line.

mod layout;

use bytemuck::{Pod, Zeroable};
pub use layout::{Layout, Offsets};

use super::thread_local::ThreadLocal;
use super::{
    CodeRef, Extent, InterpreterFrames, Layouts, MAX_TEXT, Memory, Runtime, Sampled, Thread, kind,
    scan,
};
use crate::arch::NATIVE;
use crate::frame::{Frame, mix};
use crate::unwind::{Kind, Step, UnwindState};

const MAX_FRAMES: u32 = 1024;
/// `ZEND_INTERNAL_FUNCTION`, the first byte of a function that is written in C.
const INTERNAL: u64 = 1;
/// `ZEND_CALL_TOP`: the frame ends a call of `execute_ex`.
const TOP: u64 = 1 << 17;
/// In `zend_string`, which has its hash and its length just before.
const CHARACTERS: u64 = 24;
/// `thread_id` in `tsrm_tls_entry`.
const ENTRY_THREAD: u32 = 16;
const MATCHER_BYTES: u64 = 1024;
/// A pattern's frame grows with its groups.
const MAX_PATTERN_FRAME: u32 = 8192;
/// Below its return address, PCRE's code has pushed the frame pointer as the fifth register.
const PATTERN_FRAME_POINTER: u64 = 40;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cursor {
    resources: ThreadLocal,
    frame: u64,
    /// The register with the current instruction, until the innermost function of the program is met.
    opline: u64,
    /// Not 0 once the frames are those of whoever resumed the sampled fiber.
    is_resumer: u64,
    code: CodeRef,
    slot: u64,
}

/// Sets the hash of some code and the lengths of its texts, given their addresses. A text whose length
/// is 0 in `readable` counts as one that could not be read.
#[inline(always)]
pub fn identify(code: &mut CodeRef, readable: u64, memory: &mut impl Memory) {
    (code.kind, code.hash, code.witness) = (kind::PHP, mix(code.salt, kind::PHP), 0);
    for (shift, text) in [(0, code.address), (16, code.owner), (32, code.variant)] {
        let header = if readable >> shift & 0xffff == 0 { 0 } else { text.saturating_sub(16) };
        let (hash, len) = (memory.peek(header), memory.field(header, 8));
        // Names that the compiler has met have a hash, whatever request it was in.
        code.hash = mix(mix(code.hash, if hash == 0 { text } else { hash }), len);
        // That hash is weak: `getab` and `getbA` have the same.
        code.hash = mix(code.hash, memory.peek(header.wrapping_add(8 + len % (1 << 16))));
        code.witness |= len.min(MAX_TEXT as u64) << shift;
    }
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
        for address in [&mut self.in_evaluator, &mut self.globals, &mut self.matcher] {
            *address = address.wrapping_add(shift);
        }
    }

    #[inline(always)]
    fn list(
        layouts: &Layouts,
        cursor: &mut Cursor,
        sampled: Sampled,
        walk: &UnwindState,
        interpreted: &mut InterpreterFrames,
        thread: &mut impl Thread,
    ) -> bool {
        cursor.opline = walk.registers[NATIVE.opline_register()];
        cursor.list(layouts, sampled, interpreted, thread)
    }

    #[inline(always)]
    fn step(
        walk: &mut UnwindState,
        layouts: &Layouts,
        cursor: &mut Cursor,
        thread: &mut impl Thread,
    ) -> Step {
        let (at, address) = (&layouts.php, walk.address());
        let mut found = thread.code(address);
        match &mut found {
            // Opcache's code runs in the frame of `execute_ex`, which jumps to it.
            Ok((frame, _)) if frame.is_address() && thread.is_shared_code(address) => {
                (walk.ip, walk.runtime) = (at.in_evaluator, 1);
                walk.last = Kind::FramePointer as u32;
                return Step::Skip;
            }
            Ok((frame, _)) if frame.is_address() => {
                let start =
                    if at.is_matcher_imported == 0 { at.matcher } else { thread.peek(at.matcher) };
                let matcher = Extent { start, len: MATCHER_BYTES };
                let slot =
                    scan::return_slot(walk, matcher, MAX_PATTERN_FRAME, &mut cursor.slot, thread);
                if slot != 0 {
                    scan::leave(walk, slot, slot.wrapping_sub(PATTERN_FRAME_POINTER), thread);
                    return Step::Skip;
                }
            }
            // What is inlined at that return address has no part in this.
            Ok((frame, _)) if core::mem::take(&mut walk.runtime) != 0 => {
                frame.0 = frame.0.wrapping_sub(address.wrapping_sub(at.evaluator.hot.start));
            }
            _ => {}
        }
        walk.step_by(NATIVE, found, thread)
    }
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
        let (at, pointer) = (&layouts.php, sampled.thread_pointer);
        let mut globals = at.globals;
        if at.is_thread_safe != 0 {
            let resources = self.resources.read(layouts.salt, pointer, thread, |it, memory| {
                pointer.wrapping_sub(memory.field(it, ENTRY_THREAD))
                    <= NATIVE.max_thread_descriptor()
                    && it.abs_diff(pointer) > 1 << 16
            });
            if resources == 0 {
                return sampled.main_sp == 0 && self.resources.is_found(layouts.salt);
            }
            globals = resources.wrapping_add(thread.peek(globals));
        }
        (self.frame, self.is_resumer) = (thread.field(globals, at.offsets.globals_frame), 0);
        self.code.salt = layouts.salt;
        T::repeat(MAX_FRAMES, |_| self.frame != 0 && self.step(at, interpreted, thread));
        if interpreted.is_full() {
            interpreted.assign(&at.evaluator);
        }
        // What is left has no call of `execute_ex` on this stack.
        interpreted.join();
        interpreted.close(self.frame == 0);
        true
    }

    /// Lists a frame and moves to its caller. Returns false if there is no use in going on.
    #[inline(always)]
    fn step(
        &mut self,
        layout: &Layout,
        interpreted: &mut InterpreterFrames,
        thread: &mut impl Thread,
    ) -> bool {
        let (at, frame) = (&layout.offsets, self.frame);
        let function = thread.field(frame, at.frame_function);
        let (kind, name) = (thread.peek(function) & 0xff, thread.field(function, at.function_name));
        if function != 0 && !(1..=4).contains(&kind) {
            return false;
        }
        self.frame = thread.field(frame, at.frame_previous);
        // A generator that delegates has a frame without a function, and a fiber starts with a nameless one.
        if function == 0 || (kind == INTERNAL && name == 0) {
            self.is_resumer |= function;
            return true;
        }
        let characters =
            |string: u64| if string == 0 { 0 } else { string.wrapping_add(CHARACTERS) };
        let class = thread.field(function, at.function_class);
        let class = if name == 0 || class == 0 { 0 } else { thread.field(class, at.class_name) };
        (self.code.address, self.code.owner, self.code.variant) =
            (characters(name), characters(class), 0);
        let mut line = 0;
        if kind != INTERNAL {
            self.code.variant = characters(thread.field(function, at.function_file));
            line = self.line(at, frame, function, thread);
        }
        identify(&mut self.code, u64::MAX, thread);
        interpreted.add(Frame::code(self.code.id(), line));
        thread.announce_with_texts(self.code);
        if kind != INTERNAL
            && self.is_resumer == 0
            && thread.field(frame, at.frame_flags) & TOP != 0
        {
            interpreted.assign(&layout.evaluator);
        }
        !interpreted.is_full()
    }

    /// The innermost frame has its place only in a register, unless the build keeps none there.
    #[inline(always)]
    fn line(&mut self, at: &Offsets, frame: u64, function: u64, memory: &mut impl Memory) -> u64 {
        let count = memory.field(function, at.function_opline_count) & 0xffff_ffff;
        let start = memory.field(function, at.function_oplines);
        let oplines = Extent { start, len: count * u64::from(at.opline_bytes) };
        let mut opline = core::mem::take(&mut self.opline);
        if !oplines.contains(opline) {
            opline = memory.field(frame, at.frame_opline);
        }
        let line = match oplines.contains(opline) {
            true => opline.wrapping_add(at.opline_line.into()),
            false => function.wrapping_add(at.function_first_line.into()),
        };
        memory.peek(line) & 0xffff_ffff
    }
}
