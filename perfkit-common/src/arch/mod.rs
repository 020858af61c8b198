//! All that differs between architectures in a step.
//!
//! The agent has both, since it unwinds recordings of either. In a kernel program the architecture
//! is a constant, and the other's code is left out.

pub mod aarch64;
#[cfg(test)]
mod tests;
pub mod x86_64;

use crate::reason::End;
use crate::runtimes::Thread;
use crate::runtimes::dotnet::Function;
use crate::runtimes::hotspot::{Blob, Caller, Layout};
use crate::unwind::{Rule, UnwindSource, UnwindState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

use Architecture::{Aarch64, X86_64};

/// That of the machine that this is built for.
pub const NATIVE: Architecture =
    if cfg!(any(target_arch = "aarch64", bpf_target_arch = "aarch64")) { Aarch64 } else { X86_64 };

impl Default for Architecture {
    fn default() -> Self {
        NATIVE
    }
}

impl Architecture {
    pub const ALL: [Self; 2] = [X86_64, Aarch64];

    /// Its DWARF number, as are the next two.
    #[inline(always)]
    pub const fn stack_pointer(self) -> usize {
        (match self {
            X86_64 => x86_64::register::SP,
            Aarch64 => aarch64::register::SP,
        }) as usize
    }

    #[inline(always)]
    pub const fn frame_pointer(self) -> usize {
        (match self {
            X86_64 => x86_64::register::BP,
            Aarch64 => aarch64::register::FP,
        }) as usize
    }

    /// The second register that rules follow.
    #[inline(always)]
    pub const fn other_register(self) -> usize {
        (match self {
            X86_64 => x86_64::register::BX,
            Aarch64 => aarch64::register::LR,
        }) as usize
    }

    /// How far a thread's `pthread_t` may lie below its thread pointer.
    #[inline(always)]
    pub const fn max_thread_descriptor(self) -> u64 {
        match self {
            X86_64 => 0,
            Aarch64 => 4096,
        }
    }

    /// Whether a program sets its thread pointer without the kernel, which learns of it only at the
    /// next switch. Only a main thread does so: the others are started with theirs.
    #[inline(always)]
    pub const fn sets_own_thread_pointer(self) -> bool {
        matches!(self, Aarch64)
    }

    /// The address of the word of thread-local storage that has so many between it and the thread pointer.
    #[inline(always)]
    pub(crate) const fn thread_local(self, thread_pointer: u64, words: u64) -> u64 {
        match self {
            X86_64 => thread_pointer.wrapping_sub(8 + words * 8),
            Aarch64 => thread_pointer.wrapping_add(words * 8),
        }
    }

    /// Whether a call leaves its return address just below the caller's frame.
    #[inline(always)]
    pub(crate) const fn pushes_return_address(self) -> bool {
        matches!(self, X86_64)
    }

    /// The register in which PHP keeps its current instruction.
    #[inline(always)]
    pub(crate) const fn opline_register(self) -> usize {
        match self {
            X86_64 => 15,
            Aarch64 => 28,
        }
    }

    /// The register in which Go's code keeps its goroutine.
    #[inline(always)]
    pub const fn goroutine_register(self) -> usize {
        match self {
            X86_64 => 14,
            Aarch64 => 28,
        }
    }

    /// Where V8's compiled code may start.
    #[inline(always)]
    pub(crate) const fn v8_code_alignment(self) -> u64 {
        match self {
            X86_64 => 64,
            Aarch64 => 32,
        }
    }

    /// The return address of interrupted code that has set no frame pointer, and the caller's stack
    /// pointer. The code may have saved `frame_pointer`, but nothing else.
    #[inline(always)]
    pub(crate) fn frameless_return(
        self,
        walk: &UnwindState,
        frame_pointer: u64,
        thread: &mut impl Thread,
    ) -> (u64, u64) {
        match self {
            X86_64 => {
                let slot =
                    walk.sp.wrapping_add(u64::from(thread.slot(walk.sp) == frame_pointer) * 8);
                (thread.slot(slot), slot.wrapping_add(8))
            }
            Aarch64 => (walk.other.on_stack(thread) & thread.address_mask(), walk.sp),
        }
    }

    /// How far below its frame pointer an interpreted frame of HotSpot has its bytecode's address.
    /// That of its locals is in the slot above.
    #[inline(always)]
    pub(crate) fn hotspot_bytecode_slot(self, at: &Layout) -> u64 {
        match self {
            X86_64 => x86_64::hotspot::bytecode_slot(at),
            Aarch64 => aarch64::hotspot::bytecode_slot(at),
        }
    }

    /// The address in a pointer of the generational ZGC, whose colour is in its low bits.
    #[inline(always)]
    pub(crate) fn uncolour(self, pointer: u64) -> u64 {
        match self {
            // The address lies above whichever of bits 12 to 15 is set.
            X86_64 => {
                pointer
                    >> (13 + (pointer >> 13 & 1) + (pointer >> 13 & 2) + (pointer >> 15 & 1) * 3)
            }
            Aarch64 => pointer >> 16,
        }
    }

    /// Whether a rule has the return address in a register, where no frame pointer leads to it.
    pub fn returns_by_link(self, rule: Rule) -> bool {
        self == Aarch64 && aarch64::rule::keeps_link(rule)
    }

    /// Whether no function can have this rule at a call.
    #[inline(always)]
    pub(crate) fn is_frameless(self, rule: Rule) -> bool {
        match self {
            X86_64 => rule == x86_64::step::AT_RETURN,
            Aarch64 => aarch64::rule::keeps_link(rule),
        }
    }

    /// Whether these eight bytes of code can end in a call.
    #[inline(always)]
    pub(crate) fn ends_in_call(self, code: u64) -> bool {
        match self {
            X86_64 => x86_64::step::ends_in_call(code),
            Aarch64 => aarch64::instruction::is_call((code >> 32) as u32),
        }
    }

    /// Moves to the caller, or says how the stack ends.
    #[inline(always)]
    pub(crate) fn leave(
        self,
        walk: &mut UnwindState,
        rule: Rule,
        source: &mut impl UnwindSource,
    ) -> Result<(), End> {
        match self {
            X86_64 => x86_64::step::leave(walk, rule, source),
            Aarch64 => aarch64::step::leave(walk, rule, source),
        }
    }

    pub const fn knows_dotnet(self) -> bool {
        matches!(self, X86_64)
    }

    /// Finds the frame of a function of .NET. Returns false if its description cannot be read.
    #[inline(always)]
    pub(crate) fn describe_dotnet_frame(
        self,
        function: &mut Function,
        walk: &UnwindState,
        thread: &mut impl Thread,
    ) -> bool {
        self.knows_dotnet()
            && x86_64::dotnet::describe(function, walk.ip, walk.is_interrupted(), thread)
    }

    /// The caller of a frame in code that HotSpot generated.
    #[inline(always)]
    pub(crate) fn hotspot_caller(
        self,
        walk: &UnwindState,
        at: &Layout,
        blob: &mut Blob,
        thread: &mut impl Thread,
    ) -> Caller {
        match self {
            X86_64 => x86_64::hotspot::caller(walk, at, blob, thread),
            Aarch64 => aarch64::hotspot::caller(walk, at, blob, thread),
        }
    }
}
