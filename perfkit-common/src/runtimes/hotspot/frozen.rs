//! The frames of a virtual thread that are still in the Java heap.
//!
//! A thread that is mounted gets back only its last few frames, and the oldest of those returns to
//! a stub that thaws more. The rest lie in a list of `StackChunk`s, as they did on the stack, but
//! with distances in words for the pointers into it.

use bytemuck::{Pod, Zeroable};

use super::frame::{CALLER_SP, METHOD};
use super::{Blob, Caller, Continuations, Layout, name};
use crate::arch::NATIVE;
use crate::runtimes::Thread;
use crate::unwind::UnwindState;

/// How far below the frame pointer of a continuation's entry its `Continuation` is.
const ENTRY_CONTINUATION: u64 = 48;
/// The return address and the saved frame pointer.
const RECORD: u64 = 16;

/// Where a walk is among them. [`UnwindState::runtime`] has the chunk.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FrozenFrames {
    /// The frame pointer of the continuation's entry, on the carrier's stack.
    entry: u64,
    /// Where the frame's callee left off, and where a compiled frame's own size counts from.
    sp: u64,
    unextended_sp: u64,
    end: u64,
}

impl FrozenFrames {
    /// Whether a frame returns to the stub that thaws. Unlike any other, it has made no call.
    #[inline(always)]
    pub(super) fn start_at(walk: &UnwindState, blob: &Blob, thread: &mut impl Thread) -> bool {
        blob.name == name::STUBS && !walk.is_interrupted() && {
            let text = thread.peek(blob.text.wrapping_add(16));
            text == u64::from_le_bytes(*b"ntinuati")
                && !NATIVE.ends_in_call(thread.peek(walk.ip.wrapping_sub(8)))
        }
    }

    /// The newest frozen frame.
    #[inline(always)]
    pub(super) fn first(
        &mut self,
        walk: &mut UnwindState,
        at: &Layout,
        thread: &mut impl Thread,
    ) -> Caller {
        let Continuations { references, tail, .. } = &at.continuations;
        if *tail == 0 || !thread.is_as_sampled() {
            return Caller::NONE;
        }
        self.entry = walk.frame_pointer.on_stack(thread);
        let continuation = thread.slot(self.entry.wrapping_sub(ENTRY_CONTINUATION));
        walk.runtime = references.follow(continuation, *tail, thread);
        if walk.runtime == 0 { Caller::NONE } else { self.enter(walk, at, thread) }
    }

    /// The caller of a frozen frame. For an interpreted one, it fills in `blob`.
    #[inline(always)]
    pub(super) fn next(
        &mut self,
        walk: &mut UnwindState,
        at: &Layout,
        blob: &mut Blob,
        thread: &mut impl Thread,
    ) -> Caller {
        let is_last = if blob.name == name::INTERPRETER {
            let link = self.sp.wrapping_sub(RECORD);
            let frame = link.wrapping_add(thread.peek(link).wrapping_mul(8));
            let mut slot = |below| thread.peek(frame.wrapping_sub(below));
            let bytecode = NATIVE.hotspot_bytecode_slot(at);
            (blob.method, blob.bytecode) = (slot(METHOD), slot(bytecode));
            self.sp = frame.wrapping_add(RECORD);
            self.unextended_sp = frame.wrapping_add(slot(CALLER_SP).wrapping_mul(8));
            let locals = frame.wrapping_add(slot(bytecode - 8).wrapping_mul(8));
            locals.wrapping_add(8) >= self.end
        } else {
            let words = thread.field(blob.address, at.blob_frame_words) & 0xffff_ffff;
            self.sp = self.unextended_sp.wrapping_add(words * 8);
            self.unextended_sp = self.sp;
            self.sp.wrapping_add(RECORD) >= self.end
        };
        if !is_last {
            return self.current(walk, thread);
        }
        let Continuations { references, chunk_parent, .. } = &at.continuations;
        walk.runtime = references.follow(walk.runtime, *chunk_parent, thread);
        self.enter(walk, at, thread)
    }

    /// The first frame of the current chunk or its parent, or else the one that runs the continuation.
    #[inline(always)]
    fn enter(&mut self, walk: &mut UnwindState, at: &Layout, thread: &mut impl Thread) -> Caller {
        let at = &at.continuations;
        // Only the newest chunk can be empty.
        for _ in 0..2 {
            let chunk = walk.runtime;
            if chunk == 0 {
                break;
            }
            let mut bytes =
                |field| if field == 0 { 0 } else { (thread.field(chunk, field) & 0xffff_ffff) * 8 };
            let stack = chunk.wrapping_add(at.chunk_stack.into());
            self.sp = stack.wrapping_add(bytes(at.chunk_sp));
            self.unextended_sp = self.sp;
            self.end =
                stack.wrapping_add(bytes(at.chunk_bottom)).wrapping_sub(bytes(at.chunk_arguments));
            if self.sp.wrapping_add(RECORD) < self.end {
                return self.current(walk, thread);
            }
            walk.runtime = at.references.follow(chunk, at.chunk_parent, thread);
        }
        if walk.runtime != 0 {
            return Caller::NONE;
        }
        let ip = thread.slot(self.entry.wrapping_add(8)) & thread.address_mask();
        Caller { ip, sp: self.entry.wrapping_add(RECORD), saved_at: self.entry }
    }

    #[inline(always)]
    fn current(&self, walk: &UnwindState, thread: &mut impl Thread) -> Caller {
        let ip = thread.peek(self.sp.wrapping_sub(8)) & thread.address_mask();
        Caller { ip, sp: walk.sp, saved_at: 0 }
    }
}
