//! An unwind rule, in one word.

use bytemuck::{Pod, Zeroable};

/// How to find the canonical frame address (CFA), which is the caller's stack pointer. Where
/// the return address is then, is up to the architecture.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing is known: try the frame pointer, and doubt the result.
    Guess,
    /// `CFA = register + offset`
    Offset,
    /// There is no caller.
    Outermost,
    /// Follow the frame pointer, because the user asked for that.
    FramePointer,
    /// `CFA = *(register + offset) + 8 * extra`, on a realigned stack.
    Indirect,
    /// `CFA = *(sp + offset + 8 * register) + 8 * extra`, under an array of variable length.
    Indexed,
    /// `CFA = sp + offset + (ip % 16 >= extra ? 8 : 0)`, in a PLT whose entries push an index.
    Plt,
    /// All registers are in the signal frame at `sp`.
    Signal,
    /// `CFA = sp + offset` and the return address is in `register`, as in `vfork`.
    ReturnInRegister,
    /// `CFA = sp + offset` in a call that a signal handler faked, which returns to the instruction
    /// that was interrupted.
    Injected,
    /// `CFA = goroutine's stack top - depth + offset`, where Go calls C. Both are noted at `sp`.
    Goroutine,
    /// `Offset` or `Indirect`, going by the instructions: doubt the result.
    Inferred,
    /// There is unwind information, but of no shape above.
    Unsupported,
}

/// Where the caller's value of a callee-saved register is. Any other value `n` means `CFA + 8 * n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saved(pub i8);

impl Saved {
    pub const UNCHANGED: Self = Self(0);
    pub const UNKNOWN: Self = Self(i8::MIN);
    /// At the address in the rule's register, which is where a realigned frame keeps its frame pointer.
    pub const AT_BASE: Self = Self(i8::MAX);
}

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Rule(pub u64);

impl Rule {
    pub const GUESS: Self = Self::of(Kind::Guess);
    pub const OUTERMOST: Self = Self::of(Kind::Outermost);
    pub const FRAME_POINTER: Self = Self::of(Kind::FramePointer);
    pub const SIGNAL: Self = Self::of(Kind::Signal);
    pub const UNSUPPORTED: Self = Self::of(Kind::Unsupported);

    const fn of(kind: Kind) -> Self {
        Self(kind as u64)
    }

    pub const fn new(kind: Kind, register: u8, offset: i32, extra: u8) -> Self {
        let fields = (register as u64 & 15) << 4 | (extra as u64) << 24;
        Self(kind as u64 | fields | (offset as u32 as u64) << 32)
    }

    /// Each architecture follows its frame pointer and one other register from frame to frame.
    pub const fn saving(self, frame_pointer: Saved, other: Saved) -> Self {
        let saved = (frame_pointer.0 as u8 as u64) << 8 | (other.0 as u8 as u64) << 16;
        Self(self.0 & !0xff_ff00 | saved)
    }

    #[inline(always)]
    pub const fn kind(self) -> Kind {
        match self.0 & 15 {
            0 => Kind::Guess,
            1 => Kind::Offset,
            2 => Kind::Outermost,
            3 => Kind::FramePointer,
            4 => Kind::Indirect,
            5 => Kind::Indexed,
            6 => Kind::Plt,
            7 => Kind::Signal,
            8 => Kind::ReturnInRegister,
            9 => Kind::Injected,
            10 => Kind::Goroutine,
            11 => Kind::Inferred,
            _ => Kind::Unsupported,
        }
    }

    #[inline(always)]
    pub const fn register(self) -> u8 {
        self.0 as u8 >> 4
    }

    #[inline(always)]
    pub const fn frame_pointer(self) -> Saved {
        Saved((self.0 >> 8) as i8)
    }

    #[inline(always)]
    pub const fn other(self) -> Saved {
        Saved((self.0 >> 16) as i8)
    }

    #[inline(always)]
    pub const fn extra(self) -> u64 {
        self.0 >> 24 & 0xff
    }

    #[inline(always)]
    pub const fn offset(self) -> i64 {
        self.0 as i64 >> 32
    }
}

impl core::fmt::Debug for Rule {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let (register, offset, extra) = (self.register(), self.offset(), self.extra());
        let (kind, saved) = (self.kind(), [self.frame_pointer().0, self.other().0]);
        write!(f, "{kind:?}(r{register}, {offset}, {extra}; saved {saved:?})")
    }
}
