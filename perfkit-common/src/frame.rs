//! A frame in one word.

use bytemuck::{Pod, Zeroable};

/// A file that holds code. The agent numbers them from 1, and never uses a number twice.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FileId(pub u32);

impl FileId {
    pub const MAX: u32 = (1 << (62 - OFFSET_BITS)) - 1;
}

/// Code that a runtime made or interprets: part of a hash of the object that describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(u64);

impl CodeId {
    #[inline(always)]
    pub const fn of(hash: u64) -> Self {
        Self(hash >> (2 + CODE_OFFSET_BITS))
    }
}

/// A place in code. Its top two bits say which [`FrameLocation`] it is.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Frame(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameLocation {
    /// A user address in no known file, as in code from a JIT compiler.
    Address(u64),
    /// Unlike an address, this keeps its meaning after `dlclose` and in other processes.
    File {
        file: FileId,
        offset: u64,
    },
    /// What the offset counts is up to the runtime.
    Runtime {
        code: CodeId,
        offset: u32,
    },
    Kernel(u64),
}

const OFFSET_BITS: u32 = 34;
const CODE_OFFSET_BITS: u32 = 20;
const IN_FILE: u64 = 1 << 62;
const IN_RUNTIME: u64 = 2 << 62;

impl Frame {
    /// Code further into its file than this is known by its address.
    pub const MAX_OFFSET: u64 = (1 << OFFSET_BITS) - 1;
    /// Stands for any offset in a runtime's code that is out of range.
    pub const MAX_CODE_OFFSET: u64 = (1 << CODE_OFFSET_BITS) - 1;
    /// A frame of a runtime whose code cannot be told.
    pub const UNKNOWN_CODE: Self = Self(IN_RUNTIME);
    /// Stands before a frame of an interpreter for which none of the program's frames was left.
    pub const NO_RUN: Self = Self(IN_RUNTIME | 1);
    /// Follows the one run of the program's frames for which no frame of the interpreter was left.
    pub const EARLY_RUN: Self = Self(IN_RUNTIME | 2);

    #[inline(always)]
    pub const fn address(address: u64) -> Self {
        Self(address & (IN_FILE - 1))
    }

    #[inline(always)]
    pub const fn file(file: FileId, offset: u64) -> Self {
        Self(IN_FILE | (file.0 as u64) << OFFSET_BITS | offset & Self::MAX_OFFSET)
    }

    #[inline(always)]
    pub fn code(code: CodeId, offset: u64) -> Self {
        Self(IN_RUNTIME | code.0 << CODE_OFFSET_BITS | offset.min(Self::MAX_CODE_OFFSET))
    }

    #[inline(always)]
    pub const fn in_runtime(self) -> bool {
        self.0 >> 62 == 2
    }

    #[inline(always)]
    pub const fn in_file(self) -> bool {
        self.0 >> 62 == 1
    }

    #[inline(always)]
    pub const fn is_address(self) -> bool {
        self.0 >> 62 == 0
    }

    /// For a frame in a file.
    #[inline(always)]
    pub const fn file_offset(self) -> u64 {
        self.0 & Self::MAX_OFFSET
    }

    pub const fn location(self) -> FrameLocation {
        match self.0 >> 62 {
            0 => FrameLocation::Address(self.0),
            1 => FrameLocation::File {
                file: FileId((self.0 >> OFFSET_BITS) as u32 & FileId::MAX),
                offset: self.0 & Self::MAX_OFFSET,
            },
            2 => FrameLocation::Runtime {
                code: CodeId((self.0 ^ IN_RUNTIME) >> CODE_OFFSET_BITS),
                offset: (self.0 & Self::MAX_CODE_OFFSET) as u32,
            },
            _ => FrameLocation::Kernel(self.0),
        }
    }
}

/// The files that some frames are in, without immediate repeats.
pub fn files_of(frames: impl IntoIterator<Item = Frame>) -> impl Iterator<Item = FileId> {
    let mut last = None;
    frames.into_iter().filter_map(move |frame| match frame.location() {
        FrameLocation::File { file, .. } if last.replace(file) != Some(file) => Some(file),
        _ => None,
    })
}

/// The runtimes' code that some frames are in.
pub fn codes_of(frames: impl IntoIterator<Item = Frame>) -> impl Iterator<Item = CodeId> {
    frames.into_iter().filter_map(|frame| match frame.location() {
        FrameLocation::Runtime { code, .. } if code.0 != 0 => Some(code),
        _ => None,
    })
}

/// Folds one more word into a 64-bit hash. For a given word it is a bijection.
#[inline(always)]
pub const fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}
