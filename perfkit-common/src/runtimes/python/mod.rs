//! Lists the frames of a CPython thread.
//!
//! The thread's state is found in the interpreter's own list, by its `pthread_self`. Unlike the
//! thread-local variables, that is the same in every version and C library, and holds without the GIL.

mod layout;

use bytemuck::{Pod, Zeroable};
pub use layout::Layout;

use super::{CodeRef, InterpreterFrames, Layouts, Memory, Runtime, Sampled, Thread, kind};
use crate::arch::NATIVE;
use crate::frame::{Frame, mix};
use crate::unwind::UnwindState;

const MAX_THREADS: u32 = 8192;
/// More than fit in a stack, since only the outermost frame of a run tells where the run belongs.
const MAX_FRAMES: u32 = 2048;
const MAX_NAME: u64 = 1 << 16;
/// The kernel keeps other mappings at least this far from the top of the main thread's stack.
const MAX_MAIN_STACK: u64 = 128 << 20;
const REMEMBERED: usize = 512;
/// Since 3.14, a frame's reference to its code has a tag in these bits.
const TAG: u64 = 3;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cursor {
    interpreter: u64,
    thread: u64,
    cframe: u64,
    frame: u64,
    /// The last state of the last list that was searched.
    oldest: u64,
    /// From the last `pthread_self` that was found to its thread pointer.
    distance: u64,
    /// Where threads' states were last seen, by thread pointer.
    threads: [u64; REMEMBERED],
}

/// The code object at an address, unless that cannot be one.
#[inline(always)]
pub fn identify(layouts: &Layouts, code: u64, memory: &mut impl Memory) -> Option<CodeRef> {
    let at = &layouts.python;
    let name = memory.field(code, at.code_name);
    let length = memory.field(name, at.text_length);
    if length.wrapping_sub(1) >= MAX_NAME {
        return None;
    }
    // Generated functions follow each other at the very same addresses, so the name itself counts.
    let mut stamp = mix(mix(name, length), memory.field(name, at.text_length.wrapping_add(8)));
    // One that is not interned has no hash, and is told by its ends.
    for offset in [0, length.saturating_sub(8)] {
        stamp = mix(stamp, memory.field(name.wrapping_add(offset), at.ascii_header));
    }
    // Forked workers share their ids, and may each load another file at the same addresses.
    let file = memory.field(code, at.code_file);
    let last_characters = file.wrapping_add(memory.field(file, at.text_length).saturating_sub(8));
    stamp = mix(mix(stamp, file), memory.field(last_characters, at.ascii_header));
    stamp = mix(stamp, memory.field(code, at.code_lines));
    stamp = mix(stamp, memory.field(code, at.code_first_line) & 0xffff_ffff);
    Some(CodeRef::new(layouts.salt, kind::PYTHON, code, stamp))
}

/// The place of a frame in its code, as the table of lines counts.
#[inline(always)]
fn instruction(at: &Layout, frame: u64, code: u64, memory: &mut impl Memory) -> u64 {
    let place = memory.field(frame, at.frame_instruction);
    if at.evaluator.is_known() {
        return (place as i32).max(0) as u64;
    }
    place.saturating_sub(first_instruction(at, frame, code, memory)) / 2
}

/// Where the instructions start that a frame runs.
#[inline(always)]
fn first_instruction(at: &Layout, frame: u64, code: u64, memory: &mut impl Memory) -> u64 {
    if at.code_copies == 0 {
        return code.wrapping_add(at.code_instructions.into());
    }
    // A `_PyCodeArray` is its size, and then the address of each copy.
    let index = memory.field(frame, at.frame_copy) & 0xffff_ffff;
    let copies = memory.field(code, at.code_copies);
    memory.peek(copies.wrapping_add(8 + 8 * index))
}

impl Runtime for Layout {
    type Cursor = Cursor;

    const LISTS: bool = true;

    #[inline(always)]
    fn is_present(&self) -> bool {
        self.interpreters != 0
    }

    #[inline(always)]
    fn relocate(&mut self, shift: u64) {
        self.interpreters = self.interpreters.wrapping_add(shift);
        self.evaluator.relocate(shift);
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
        list(layouts, cursor, sampled, interpreted, thread);
        true
    }
}

#[inline(always)]
pub fn list<T: Thread>(
    layouts: &Layouts,
    cursor: &mut Cursor,
    sampled: Sampled,
    interpreted: &mut InterpreterFrames,
    thread: &mut T,
) {
    if (sampled.thread_pointer | sampled.main_sp) == 0 {
        return;
    }
    cursor.find(layouts, sampled.thread_pointer, thread);
    // The main thread's state is the oldest, unless another thread has started Python.
    let is_guess = cursor.frame == 0 && sampled.main_sp != 0;
    if is_guess {
        cursor.thread = cursor.oldest;
        cursor.enter(&layouts.python, thread);
    }
    T::repeat(MAX_FRAMES, |_| cursor.frame != 0 && cursor.step(layouts, interpreted, thread));
    interpreted.close(cursor.frame == 0);
    let is_borne_out = if layouts.python.evaluator.is_known() {
        sampled.thread_pointer == 0
    } else {
        interpreted.last_anchor().wrapping_sub(sampled.main_sp) <= MAX_MAIN_STACK
    };
    if is_guess && !is_borne_out {
        interpreted.clear();
    }
}

impl Cursor {
    /// Moves to the current frame of a thread, which is 0 if it runs no Python code.
    #[inline(always)]
    fn find<T: Thread>(&mut self, layouts: &Layouts, pointer: u64, memory: &mut T) {
        let at = &layouts.python;
        let is_own = |id: u64| pointer.wrapping_sub(id) <= NATIVE.max_thread_descriptor();
        // Only the top bits, since Linux 6.1 loses track of the range of an exclusive or.
        let slot = |id| (mix(layouts.salt, id) >> (64 - REMEMBERED.ilog2())) as usize;
        (self.frame, self.oldest) = (0, 0);
        self.interpreter = memory.peek(at.interpreters);
        self.thread = self.threads[slot(pointer)];
        // With several interpreters a thread has several states, and the newest one counts.
        if memory.field(self.interpreter, at.interpreter_next) == 0
            && is_own(memory.field(self.thread, at.thread_id))
            && self.is_listed(at, memory)
            && self.enter(at, memory)
        {
            return;
        }
        self.thread = memory.field(self.interpreter, at.interpreter_threads);
        T::repeat(MAX_THREADS, |_| {
            if self.thread == 0 {
                self.interpreter = memory.field(self.interpreter, at.interpreter_next);
                self.thread = memory.field(self.interpreter, at.interpreter_threads);
                return self.interpreter != 0;
            }
            let found = memory.field(self.thread, at.thread_id);
            if is_own(found) {
                self.distance = pointer.wrapping_sub(found);
            }
            self.threads[slot(found.wrapping_add(self.distance))] = self.thread;
            if is_own(found) && self.enter(at, memory) {
                return false;
            }
            (self.oldest, self.thread) = (self.thread, memory.field(self.thread, at.thread_next));
            true
        });
    }

    /// Not so for a state that has been freed.
    #[inline(always)]
    fn is_listed(&self, at: &Layout, memory: &mut impl Memory) -> bool {
        self.thread
            == match memory.field(self.thread, at.thread_previous) {
                0 => memory.field(self.interpreter, at.interpreter_threads),
                previous => memory.field(previous, at.thread_next),
            }
    }

    #[inline(always)]
    fn enter(&mut self, at: &Layout, memory: &mut impl Memory) -> bool {
        self.frame = memory.field(self.thread, at.thread_frame);
        if at.has_cframes != 0 {
            self.cframe = self.frame;
            self.frame = memory.field(self.cframe, at.cframe_frame);
        }
        self.frame != 0
    }

    /// Lists a frame and moves to its caller. Returns false if there is no use in going on.
    #[inline(always)]
    fn step(
        &mut self,
        layouts: &Layouts,
        interpreted: &mut InterpreterFrames,
        thread: &mut impl Thread,
    ) -> bool {
        let (at, frame) = (&layouts.python, self.frame);
        let is_entry = at.entry_from != 0
            && thread.field(frame, at.frame_entry) & 0xff >= at.entry_from.into();
        if (!is_entry || at.cframe_previous != 0) && !interpreted.is_full() {
            let address = thread.field(frame, at.frame_code) & !TAG;
            let Some(code) = identify(layouts, address, thread) else { return false };
            interpreted.add(Frame::code(code.id(), instruction(at, frame, address, thread)));
            thread.announce(code);
        }
        self.frame = thread.field(frame, at.frame_previous);
        if at.evaluator.is_known() {
            interpreted.assign(&at.evaluator);
            return !interpreted.is_full();
        }
        if !is_entry {
            return true;
        }
        let mut anchor = frame;
        if at.cframe_previous != 0 {
            anchor = self.cframe;
            self.cframe = thread.field(anchor, at.cframe_previous);
        }
        interpreted.anchor(anchor) && !interpreted.is_full()
    }
}
