//! The step from a frame of a process that has V8 to its caller.
//!
//! Interrupted code may have no frame: many builtins never build one, and any code lacks it at its
//! start and its end. The frame at the frame pointer then names another function. The return
//! address is supposed to be where a call leaves it, and counts only if that frame bears it out.

use bytemuck::{Pod, Zeroable};

use super::{Layout, Tier, identify_code, identify_function, is_object, witness};
use crate::arch::NATIVE;
use crate::frame::{Frame, mix};
use crate::message::MAX_USER_FRAMES;
use crate::reason::{End, Truncation};
use crate::runtimes::{CodeRef, InterpreterFrames, Layouts, Runtime, Thread};
use crate::unwind::{Kind, Rule, Step, UnwindState};

/// How far a frame's slots are below its frame pointer. The first has a function's context, and in
/// any other frame its type.
const CONTEXT: u64 = 8;
const FUNCTION: u64 = 16;
const BYTECODE: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;
/// The collector's pages are aligned to their size. Only a larger piece of code leaves its page.
const PAGE: u64 = 256 << 10;
/// The places at which one walk may look for a header.
const MAX_PROBES: u32 = 8192;
const REMEMBERED: usize = 1024;
const BLOCK_BITS: u32 = 9;
/// [`UnwindState::runtime`] when the return address is supposed.
const SUPPOSED: u64 = 1;
const NO_FRAME: Frame = Frame(0);

/// Whose frame is at an address.
enum Found {
    /// The agent has to tell.
    Nothing,
    Native,
    V8,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cursor {
    frame_pointer: u64,
    /// The first instruction of the current frame's code, and its `Code` or 0.
    start: u64,
    object: u64,
    /// What the current frame stands for. It has no hash if that is no code of V8's.
    code: CodeRef,
    offset: u64,
    /// What the process's mappings have at the current address, unless `end` says why there is nothing.
    native: Frame,
    rule: Rule,
    end: End,
    /// For the rest of the walk.
    probes_left: u32,
    /// Where the code was last found to start, by blocks of addresses.
    starts: [u64; REMEMBERED],
}

impl Runtime for Layout {
    type Cursor = Cursor;

    const STEPS: bool = true;

    #[inline(always)]
    fn is_present(&self) -> bool {
        self.text_len != 0
    }

    #[inline(always)]
    fn begin(cursor: &mut Cursor) {
        cursor.probes_left = MAX_PROBES;
    }

    #[inline(always)]
    fn step(
        walk: &mut UnwindState,
        layouts: &Layouts,
        cursor: &mut Cursor,
        thread: &mut impl Thread,
    ) -> Step {
        step(walk, layouts, cursor, thread)
    }
}

#[inline(always)]
fn step<T: Thread>(
    walk: &mut UnwindState,
    layouts: &Layouts,
    cursor: &mut Cursor,
    thread: &mut T,
) -> Step {
    let at = &layouts.v8;
    cursor.frame_pointer = walk.frame_pointer.on_stack(thread);
    // The frame to show, unless the walk finds V8's own for it.
    cursor.native = NO_FRAME;
    if !cursor.recall(at, walk.address(), thread) {
        match cursor.look_up(walk, at, thread) {
            Found::Nothing => return Step::Stop(End::DEFERRED),
            Found::Native => {
                let found = match cursor.end {
                    End::COMPLETE => Ok((cursor.native, cursor.rule)),
                    end => Err(end),
                };
                return walk.step_by(NATIVE, found, thread);
            }
            Found::V8 => {}
        }
    }
    let has_frame = cursor.identify(walk, layouts, thread);
    let frame = if cursor.code.hash != 0 {
        Some(Frame::code(cursor.code.id(), cursor.offset))
    } else if cursor.offset != 0 {
        Some(Frame::UNKNOWN_CODE)
    } else {
        Some(cursor.native).filter(|&frame| frame != NO_FRAME)
    };
    let frame_pointer = cursor.frame_pointer;
    if walk.is_interrupted() && !has_frame && frame_pointer.wrapping_sub(walk.sp) >= FUNCTION {
        let (ip, sp) = NATIVE.frameless_return(walk, frame_pointer, thread);
        walk.return_to(ip, sp, 0, Kind::Guess);
        walk.runtime = SUPPOSED;
    } else {
        let ip = thread.slot(frame_pointer.wrapping_add(8)) & thread.address_mask();
        // The deoptimizer's frames lead anywhere while it rewrites them.
        if ip == 0 || walk.sp == frame_pointer.wrapping_add(16) {
            let reason =
                if ip == 0 { Truncation::StackUnreadable } else { Truncation::BadRuntimeFrame };
            let end = End::truncated(reason);
            return frame.map_or(Step::Stop(end), |frame| Step::Last(frame, end));
        }
        walk.return_to(ip, frame_pointer.wrapping_add(16), frame_pointer, Kind::Guess);
        walk.runtime = 0;
    }
    frame.map_or(Step::Skip, Step::Frame)
}

/// Notes the function of each frame that is left, as far as frame pointers lead. A frame has it
/// only through a closure, and the collector moves those within milliseconds.
#[inline(always)]
pub fn note_functions<T: Thread>(
    walk: &UnwindState,
    at: &Layout,
    cursor: &mut Cursor,
    notes: &mut InterpreterFrames,
    thread: &mut T,
) {
    cursor.frame_pointer = walk.frame_pointer.on_stack(thread);
    T::repeat(MAX_USER_FRAMES as u32, |_| {
        let (shared, frame_pointer) = (cursor.shared(at, thread), cursor.frame_pointer);
        cursor.frame_pointer = thread.slot(frame_pointer);
        (!is_object(shared) || notes.note(shared << 16 | u64::from(place_of(frame_pointer))))
            && cursor.frame_pointer > frame_pointer
    });
}

/// Enough of a frame pointer to tell it from the others of its stack.
#[inline(always)]
fn place_of(frame_pointer: u64) -> u16 {
    (frame_pointer / 8) as u16
}

/// V8 adds this table to bytecode only when it first needs it.
#[inline(always)]
fn positions(at: &Layout, bytecode: u64, thread: &mut impl Thread) -> u64 {
    thread.field(bytecode, at.bytecode_positions)
}

/// The builtins are the code in V8's file that has no unwind information.
#[inline(always)]
fn is_builtin(at: &Layout, frame: Frame, rule: Rule) -> bool {
    frame.in_file()
        && frame.file_offset().wrapping_sub(at.text_offset) < at.text_len
        && matches!(rule.kind(), Kind::Guess | Kind::Inferred | Kind::FramePointer)
}

impl Cursor {
    /// Only the top bits, since Linux 6.1 loses track of the range of an exclusive or.
    #[inline(always)]
    fn remembered(&mut self, address: u64) -> &mut u64 {
        &mut self.starts[(mix(0, address >> BLOCK_BITS) >> (64 - REMEMBERED.ilog2())) as usize]
    }

    /// Whether the code at an address is still where it was last found.
    #[inline(never)]
    fn recall(&mut self, at: &Layout, address: u64, thread: &mut impl Thread) -> bool {
        (self.start, self.object) = (*self.remembered(address), 0);
        if address.wrapping_sub(self.start) < PAGE {
            self.object = at.code_starting_at(self.start, thread);
        }
        self.keep_if_around(at, address, thread)
    }

    #[inline(always)]
    fn look_up(&mut self, walk: &UnwindState, at: &Layout, thread: &mut impl Thread) -> Found {
        self.locate(walk.address(), thread);
        let is_generated = match self.end {
            End::DEFERRED => return Found::Nothing,
            End::COMPLETE => !self.native.in_file(),
            // V8 10 takes away the right to run its code while it writes some.
            _ => walk.runtime != SUPPOSED,
        };
        if is_generated && self.search(at, walk.address(), thread) {
            self.native = NO_FRAME;
            return Found::V8;
        }
        let is_builtin = is_builtin(at, self.native, self.rule);
        let is_v8 = (!walk.is_interrupted() && (is_builtin || walk.runtime == SUPPOSED))
            || ((is_builtin || !self.native.in_file()) && self.is_in_script(at, walk, thread));
        if is_v8 && !is_builtin && self.native.in_file() {
            self.native = NO_FRAME;
        }
        if is_v8 { Found::V8 } else { Found::Native }
    }

    #[inline(always)]
    fn locate(&mut self, address: u64, thread: &mut impl Thread) {
        match thread.code(address) {
            Ok((frame, rule)) => (self.native, self.rule, self.end) = (frame, rule, End::COMPLETE),
            Err(end) => self.end = end,
        }
    }

    /// Goes back to the nearest header. WebAssembly has none, and is known by its frames.
    #[inline(never)]
    fn search<T: Thread>(&mut self, at: &Layout, address: u64, thread: &mut T) -> bool {
        let marker = self.slot(CONTEXT, thread);
        if marker & !0x7e == 0 && at.wasm_frames >> (marker / 2 % 64) & 1 != 0 {
            return false;
        }
        let alignment = NATIVE.v8_code_alignment();
        self.start = (address & !(alignment - 1)).wrapping_add(alignment);
        T::repeat(self.probes_left.min((address % PAGE / alignment) as u32), |_| {
            self.probes_left = self.probes_left.wrapping_sub(1);
            self.start = self.start.wrapping_sub(alignment);
            self.object = at.code_starting_at(self.start, thread);
            self.object == 0
        });
        *self.remembered(address) = self.start;
        self.keep_if_around(at, address, thread)
    }

    #[inline(always)]
    fn keep_if_around(&mut self, at: &Layout, address: u64, thread: &mut impl Thread) -> bool {
        self.offset = address.wrapping_sub(self.start);
        if self.object != 0 && self.offset >= thread.field(self.object, at.code_size) & 0xffff_ffff
        {
            self.object = 0;
        }
        self.object != 0
    }

    #[inline(always)]
    fn slot(&self, below: u64, thread: &mut impl Thread) -> u64 {
        thread.slot(self.frame_pointer.wrapping_sub(below))
    }

    /// The `SharedFunctionInfo` of the frame's function, unchecked, or 0 in a frame without one.
    #[inline(always)]
    fn shared(&self, at: &Layout, thread: &mut impl Thread) -> u64 {
        if !is_object(self.slot(CONTEXT, thread)) {
            return 0;
        }
        if let Some(note) =
            thread.notes().iter().find(|&&it| it as u16 == place_of(self.frame_pointer))
        {
            return note >> 16;
        }
        let function = self.slot(FUNCTION, thread);
        thread.field(function, at.function_shared)
    }

    /// Whether the frame is that of a function with a source, which no builtin is.
    #[inline(never)]
    fn is_in_script(&self, at: &Layout, walk: &UnwindState, thread: &mut impl Thread) -> bool {
        let shared = self.shared(at, thread);
        let scope = thread.field(shared, at.shared_scope);
        self.frame_pointer.wrapping_sub(walk.sp) >= FUNCTION
            && at.type_of(shared, thread) == at.shared_type
            && at.type_of(scope, thread) == at.scope_type
    }

    /// Sets `code` and `offset`. Without the first, the second is 0 unless the frame is that of a
    /// function which cannot be told. Returns whether the frame is that of the current code.
    #[inline(never)]
    fn identify(
        &mut self,
        walk: &UnwindState,
        layouts: &Layouts,
        thread: &mut impl Thread,
    ) -> bool {
        let (at, is_supposed) = (&layouts.v8, walk.runtime == SUPPOSED);
        if self.object != 0 {
            let compiled = at.compiled(self.object, thread);
            let is_baseline = compiled.tier == Tier::Baseline;
            let shared = if is_baseline { self.shared(at, thread) } else { 0 };
            let code = identify_code(layouts, self.start, compiled, shared, thread);
            self.code =
                code.in_variant(if is_baseline { positions(at, compiled.data, thread) } else { 0 });
            let is_new = thread.is_new(&self.code);
            let has_frame = match compiled.tier {
                Tier::Baseline => at.has_bytecode(shared, compiled.data, thread),
                Tier::Optimized if is_new || is_supposed || walk.is_interrupted() => {
                    self.code.owner = at.outermost(compiled.data, thread);
                    self.code.owner == self.shared(at, thread)
                }
                Tier::Optimized => true,
                // With one flag, each function has a copy of the interpreter's entry.
                Tier::Other => !self.is_in_script(at, walk, thread),
            };
            if has_frame {
                self.announce(at, is_new, thread);
                return true;
            }
            if walk.is_interrupted() && compiled.tier == Tier::Optimized && !is_new {
                return false;
            }
            if !walk.is_interrupted() && !is_supposed && compiled.tier != Tier::Other {
                (self.code.hash, self.offset) = (0, 1);
                return true;
            }
        }
        (self.code.hash, self.offset) = (0, 0);
        if !walk.is_interrupted() {
            self.identify_by_frame(walk, layouts, thread);
        }
        !walk.is_interrupted()
    }

    /// For the interpreter's frames, and for those whose code is not known.
    #[inline(never)]
    fn identify_by_frame(
        &mut self,
        walk: &UnwindState,
        layouts: &Layouts,
        thread: &mut impl Thread,
    ) {
        let at = &layouts.v8;
        let (shared, mut bytecode) = (self.shared(at, thread), self.slot(BYTECODE, thread));
        // A small integer is in the upper half of its word. Baseline code keeps a pointer there.
        let place = self.slot(BYTECODE_OFFSET, thread);
        if at.has_bytecode(shared, bytecode, thread) {
            let offset = (place >> 32).wrapping_sub(at.bytecode_start.into());
            self.offset = if place as u32 == 0 { offset } else { u64::MAX };
        } else if (walk.runtime == SUPPOSED || !self.native.in_file()) && thread.is_as_sampled() {
            if !self.is_in_script(at, walk, thread) {
                return;
            }
            bytecode = 0;
        } else {
            // The collector may have moved the function since the stack was copied, or the process has gone.
            let may_be_bytecode = |kind| kind == at.bytecode_type || kind == u32::MAX;
            let is_lost = !thread.is_as_sampled()
                && is_object(self.slot(CONTEXT, thread))
                && (walk.runtime == SUPPOSED
                    || (place as u32 == 0
                        && is_object(bytecode)
                        && may_be_bytecode(at.type_of(bytecode, thread))));
            self.offset = is_lost.into();
            return;
        }
        let code = identify_function(layouts, shared, bytecode, thread);
        self.code = code.in_variant(positions(at, bytecode, thread));
        let is_new = thread.is_new(&self.code);
        self.announce(at, is_new, thread);
    }

    #[inline(never)]
    fn announce(&mut self, at: &Layout, is_new: bool, thread: &mut impl Thread) {
        if is_new {
            self.code.witness = witness(at, self.code.owner, thread);
            thread.announce(self.code);
        }
    }
}
